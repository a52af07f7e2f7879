// Operators that rescale elements by statistics of their neighbours.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "op_registry/ops/families.h"
#include "op_registry/strides.h"

namespace dpuforge::ops {
namespace {

void SoftmaxLine(const float* in, float* out, const AxisSplit& split, bool logarithm) {
  const int64_t end = split.extent * split.inner;
  float largest = in[0];
  for (int64_t i = 0; i < end; i += split.inner) largest = std::max(largest, in[i]);
  double sum = 0;
  for (int64_t i = 0; i < end; i += split.inner) sum += out[i] = std::exp(in[i] - largest);
  const double log_sum = logarithm ? std::log(sum) : 0;
  for (int64_t i = 0; i < end; i += split.inner)
    out[i] = static_cast<float>(logarithm ? (in[i] - largest) - log_sum : out[i] / sum);
}

OpDef Softmax(const char* type, const char* doc, bool logarithm) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kAxes,
          .in_xir = !logarithm,
          .infer =
              [](const xir::Op& op) {
                AxisOf(op);
                return SameFloats(op);
              },
          .prepare = [logarithm](const xir::Op& op) -> Kernel {
            return [logarithm, split = AxisSplit(op.shape(), AxisOf(op))](const Call& call) {
              for (int64_t line = 0; line < split.lines(); ++line) {
                const int64_t first = split.First(line);
                SoftmaxLine(call.In<float>() + first, call.Out<float>() + first, split, logarithm);
              }
            };
          }};
}

// Each block of [pixels][channels] is normalised on its own, in `groups` runs of channels.
struct Blocks {
  int64_t count;
  int64_t pixels;
  int channels;
  int groups;
  double epsilon;
};

Blocks BlocksOf(const xir::Op& op) {
  const xir::Shape& shape = op.input().shape();
  if (shape.size() < 2) throw Error("its input needs a batch axis and a channel axis");
  const int channels = shape.back();
  const int groups = op.attr("num_groups", 1);
  if (groups < 1 || channels % groups != 0) {
    throw Error("{} channels cannot form {} equal groups; num_groups must divide the channel count",
                channels, groups);
  }
  if (op.input(1).shape() != xir::Shape{channels} || op.input(2).shape() != xir::Shape{channels})
    throw Error("it needs a gain and an offset for each of {} channels", channels);
  const int64_t pixels = op.input().output().elements() / channels;
  const int64_t count = op.type() == "layer_norm" ? pixels : shape[0];
  return {count, pixels / count, channels, groups, op.attr<float>("epsilon")};
}

// Every loop runs along the channels, where the data is contiguous.
void NormalizeBlock(const Blocks& blocks, const Call& call, int64_t block) {
  const int channels = blocks.channels;
  const int64_t size = blocks.pixels * channels;
  const float* in = call.In<float>() + block * size;
  thread_local std::vector<double> scratch;
  scratch.assign(size_t{2} * channels, 0);
  double* means = scratch.data();
  double* spreads = means + channels;
  const auto average_groups = [&](double* sums, const auto& finish) {
    const int width = channels / blocks.groups;
    for (double* group = sums; group != sums + channels; group += width) {
      const double total = std::accumulate(group, group + width, 0.0);
      std::fill_n(group, width, finish(total / static_cast<double>(width * blocks.pixels)));
    }
  };
  for (const float* pixel = in; pixel != in + size; pixel += channels) {
    for (int c = 0; c < channels; ++c) means[c] += pixel[c];
  }
  average_groups(means, [](double mean) { return mean; });
  for (const float* pixel = in; pixel != in + size; pixel += channels) {
    for (int c = 0; c < channels; ++c) spreads[c] += (pixel[c] - means[c]) * (pixel[c] - means[c]);
  }
  average_groups(spreads,
                 [&](double variance) { return 1 / std::sqrt(variance + blocks.epsilon); });
  const float* gains = call.In<float>(1);
  const float* offsets = call.In<float>(2);
  float* out = call.Out<float>() + block * size;
  for (int64_t at = 0; at < size; at += channels) {
    for (int c = 0; c < channels; ++c)
      out[at + c] =
          static_cast<float>((in[at + c] - means[c]) * spreads[c]) * gains[c] + offsets[c];
  }
}

OpDef Norm(const char* type, const char* doc) {
  return {.type = type,
          .doc = doc,
          .args = {{.min = 3, .max = 3}},
          .layout = Layout::kFixed,
          .infer =
              [](const xir::Op& op) {
                BlocksOf(op);
                return SameFloats(op);
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            return [blocks = BlocksOf(op)](const Call& call) {
              call.pool.ParallelFor(static_cast<int>(blocks.count),
                                    [&](int block) { NormalizeBlock(blocks, call, block); });
            };
          }};
}

}  // namespace

std::vector<OpDef> Normalizations() {
  return {Softmax("softmax", "exp(x), scaled to sum to 1 along `axis`.", false),
          Softmax("log-softmax", "The logarithm of `softmax`.", true),
          Norm("group_norm",
               "Normalises each sample of a channels-last tensor in `num_groups` groups, then "
               "applies a gain and an offset."),
          Norm("layer_norm", "Normalises along the last axis, then applies a gain and an offset.")};
}

}  // namespace dpuforge::ops
