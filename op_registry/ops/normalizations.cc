// Operators that rescale elements by statistics of their neighbours.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/math.h"
#include "base/vectorised.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/exponential.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

constexpr int64_t kLines = 32;

// Lines side by side, so that every loop runs across them. A sum is then taken in one order
// whatever the vector width.
DPUFORGE_VECTORISED void SoftmaxColumns(const float* __restrict in, int64_t extent, bool logarithm,
                                        float* __restrict out) {
  std::array<float, kLines> largest;
  std::array<double, kLines> sums = {};
  std::copy_n(in, kLines, largest.begin());
  for (int64_t at = 0; at < extent * kLines; at += kLines) {
    for (int64_t k = 0; k < kLines; ++k)
      largest[k] = largest[k] < in[at + k] ? in[at + k] : largest[k];
  }
  for (int64_t at = 0; at < extent * kLines; at += kLines) {
    for (int64_t k = 0; k < kLines; ++k) sums[k] += out[at + k] = Exp(in[at + k] - largest[k]);
  }
  for (double& sum : sums) sum = logarithm ? std::log(sum) : 1 / sum;
  for (int64_t at = 0; at < extent * kLines; at += kLines) {
    for (int64_t k = 0; k < kLines; ++k)
      out[at + k] = static_cast<float>(logarithm ? (in[at + k] - largest[k]) - sums[k]
                                                 : out[at + k] * sums[k]);
  }
}

// The same for a line on its own, which is long enough to fill the vectors.
DPUFORGE_VECTORISED void SoftmaxRow(const float* __restrict in, int64_t extent, bool logarithm,
                                    float* __restrict out) {
  const float largest = *std::max_element(in, in + extent);
  for (int64_t i = 0; i < extent; ++i) out[i] = Exp(in[i] - largest);
  const double sum = std::accumulate(out, out + extent, 0.0);
  const double term = logarithm ? std::log(sum) : 1 / sum;
  for (int64_t i = 0; i < extent; ++i)
    out[i] = static_cast<float>(logarithm ? (in[i] - largest) - term : out[i] * term);
}

void RunSoftmax(const AxisSplit& split, bool logarithm, const Call& call) {
  const bool rows = split.inner == 1;
  if (rows && split.outer < kLines) {
    for (int64_t at = 0; at < split.outer * split.extent; at += split.extent)
      SoftmaxRow(call.In<float>() + at, split.extent, logarithm, call.Out<float>() + at);
    return;
  }
  const int64_t lines = rows ? split.outer : split.inner;  // That are evenly spaced.
  const int64_t groups = CeilDiv(lines, kLines);
  const Plane::Steps stored = {split.inner, rows ? split.extent : 1};
  const int64_t values = split.extent * kLines;
  call.pool.ParallelFor(static_cast<int>(groups * (split.lines() / lines)),
                        2 * values * int64_t{sizeof(float)}, [&](int index, std::byte* scratch) {
                          const int64_t line = index % groups * kLines;
                          const int64_t count = std::min(kLines, lines - line);
                          const int64_t first = split.First(index / groups * lines + line);
                          auto* columns = reinterpret_cast<float*>(scratch);
                          if (count < kLines) std::fill_n(columns, values, 0.0F);
                          CopyPlane({split.extent, count, stored, {kLines, 1}}, sizeof(float),
                                    call.In<float>() + first, columns);
                          SoftmaxColumns(columns, split.extent, logarithm, columns + values);
                          CopyPlane({split.extent, count, {kLines, 1}, stored}, sizeof(float),
                                    columns + values, call.Out<float>() + first);
                        });
}

// The largest value, the sum and the scaling, of which the last two are in double. Lines are copied
// side by side and back.
Work SoftmaxWork(const xir::Op& op) {
  const bool rows = AxisSplit(op.shape(), AxisOf(op)).inner == 1;
  return Work({{Effort::kExponential, Elements(op)},
               {Effort::kVectorStep, 5 * Elements(op)},
               {rows ? Effort::kStridedMove : Effort::kVectorStep, 2 * Elements(op)}});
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
              RunSoftmax(split, logarithm, call);
            };
          },
          .work = SoftmaxWork};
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
DPUFORGE_VECTORISED void NormalizeBlock(const Blocks& blocks, const Call& call, int64_t block,
                                        double* __restrict scratch) {
  const int channels = blocks.channels;
  const int64_t size = blocks.pixels * channels;
  const float* in = call.In<float>() + block * size;
  std::fill_n(scratch, int64_t{2} * channels, 0);
  double* means = scratch;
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
  float* __restrict out = call.Out<float>() + block * size;
  for (int64_t at = 0; at < size; at += channels) {
    for (int c = 0; c < channels; ++c)
      out[at + c] =
          static_cast<float>((in[at + c] - means[c]) * spreads[c]) * gains[c] + offsets[c];
  }
}

// Three passes in double, and for each block two scalar sums over its channels.
Work NormWork(const xir::Op& op) {
  const Blocks blocks = BlocksOf(op);
  Work work({{Effort::kVectorStep, 8 * Elements(op)},
             {Effort::kScalarStep, 2.0 * static_cast<double>(blocks.count) * blocks.channels}});
  work.bytes = (blocks.pixels > 1 ? 4 : 2) * Bytes(op);
  return work;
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
              call.pool.ParallelFor(
                  static_cast<int>(blocks.count), int64_t{2 * sizeof(double)} * blocks.channels,
                  [&](int block, std::byte* scratch) {
                    NormalizeBlock(blocks, call, block, reinterpret_cast<double*>(scratch));
                  });
            };
          },
          .work = NormWork};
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
