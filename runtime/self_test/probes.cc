#include "runtime/self_test/probes.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/vectorised.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/quantize_values.h"
#include "op_registry/ops/exponential.h"
#include "vision/rows.h"

namespace dpuforge::runtime {
namespace {

using enum Effort;

constexpr int kValues = 1536;
constexpr int kPixels = kValues / 3;
constexpr int kSide = 32;  // Of a square that is transposed.
constexpr int kTaps = 9;
constexpr int kDepth = 256;  // Of a dense layer.

// Each is longer than any loop needs.
struct Buffers {
  static constexpr int kSize = 1 << 16;

  Buffers() {
    for (int i = 0; i < 2 * kValues; ++i) {
      bytes[i] = static_cast<int8_t>(i * 37);
      floats[i] = static_cast<float>(bytes[i]) / 50;
    }
    for (int i = 0; i < kPixels; ++i) {
      pairs.push_back({2 * i, 2 * i + 1, 548});
      if (i < kPixels / 4) taps.push_back({3 * i, std::vector(6, 1.0F / 6)});
    }
  }

  [[nodiscard]] const uint8_t* pixels() const { return reinterpret_cast<const uint8_t*>(bytes); }
  template <class T>
  [[nodiscard]] T* out() {
    return reinterpret_cast<T*>(results);
  }

  alignas(64) int8_t bytes[kSize] = {};
  alignas(64) float floats[kSize] = {};
  alignas(64) int16_t words[kSize] = {};
  alignas(64) std::byte zeros[4 * kSize] = {};
  alignas(64) std::byte results[4 * kSize] = {};
  std::vector<vision::Pair> pairs;
  std::vector<vision::Taps> taps;
  // Not constants, so that no loop is compiled for their sake.
  int values = kValues;
  int one = 1;
};

// The rest of this file's loops are the common forms of the float kernels.
DPUFORGE_VECTORISED void Add(const float* a, const float* b, int count, float* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = a[i] + b[i];
}

DPUFORGE_VECTORISED void Exponentials(const float* in, int count, float* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = ops::Exp(in[i]);
}

void Accumulate(const float* in, int count, int64_t step, float* totals) {
  for (int i = 0; i < count; ++i) totals[i * step] += in[i];
}

std::vector<Probe> PlainProbes(const std::shared_ptr<Buffers>& b) {
  return {
      {kByteStep, kValues,
       [b] { CopyPlane({b->one * 12, 128, {128, 1}, {256, 1}}, 1, b->bytes, b->results); }},
      {kVectorStep, kValues,
       [b] { Add(b->floats, b->floats + kValues, b->values, b->out<float>()); }},
      {kScalarStep, kValues,
       [b] { Accumulate(b->floats, b->values, b->one + 1, b->out<float>()); }},
      {kWideLookUp, kValues,
       [b] {
         std::transform(b->pixels(), b->pixels() + b->values, b->out<float>(),
                        [table = b->floats](uint8_t level) { return table[level]; });
       }},
      {kExponential, kValues, [b] { Exponentials(b->floats, b->values, b->out<float>()); }},
      {kLibraryCall, 256,
       [b] {
         std::transform(b->floats, b->floats + 128, b->out<float>(), erff);
         std::transform(b->floats, b->floats + 128, b->out<float>() + 128, tanhf);
       }},
      {kQuantize, kValues, [b] { QuantizeValues({b->floats, kValues}, 5, b->out<int8_t>(), ""); }},
      {kDequantize, kValues, [b] { DequantizeValues({b->bytes, kValues}, 5, b->out<float>()); }},
      {kStridedMove, kSide * kSide,
       [b] { CopyPlane({kSide, kSide, {1, kSide}, {kSide, 1}}, 4, b->floats, b->results); }}};
}

std::vector<Probe> PictureProbes(const std::shared_ptr<Buffers>& b) {
  using namespace vision;
  return {
      {kMeanOfFour, kValues,
       [b] {
         MeanOfFour(b->pixels(), b->pixels() + kValues, 3 * b->one, b->values, b->out<uint8_t>());
       }},
      {kBlendAcross, kValues,
       [b, across = AcrossBlender(b->pairs, 3)]() mutable {
         across(b->pixels(), b->out<int16_t>());
       }},
      {kBlendDown, kValues,
       [b] { BlendDown(b->words, b->words + kValues, 548, b->values, b->out<uint8_t>()); }},
      {kFilterDown, 6 * kValues,
       [b] {
         FilterDown<uint8_t>(b->pixels(), kPixels, b->taps[0].weights, b->values, b->out<float>());
       }},
      {kFilterAcross, 6.0 * kRowsAcross * kValues / 4,
       [b] {
         FilterAcross<uint8_t, 3>(reinterpret_cast<const float*>(b->zeros), b->values, b->taps,
                                  b->one == 0, b->out<uint8_t>());
       }},
      {kLevel, kValues, [b] {
         StoreColours<false>(b->pixels(), 3 * b->one, b->values / 3, 2 * b->one, 0,
                             b->out<int8_t>(), ByLevel<int8_t>{b->bytes});
       }}};
}

Probe DenseProbe(Effort effort, const kernels::DenseKernel& kernel,
                 const std::shared_ptr<Buffers>& b) {
  constexpr int kWindows = 24;
  const kernels::Format& format = kernel.format;
  const int channels = format.vectors * format.lanes;
  return {effort, 1.0 * kWindows * kDepth * channels, [&kernel, &format, b, channels] {
            const std::array<int, kWindows> places = {};
            kernels::Run run = {};
            run.steps = kDepth / format.step_values;
            kernels::DenseJob job = {};
            job.input = job.weights = job.biases = b->zeros;
            job.windows = job.outputs = places.data();
            job.pixels = kWindows;
            job.runs = &run;
            job.run_count = 1;
            job.vectors = format.vectors;
            job.channels = channels;
            job.rounding = {.shift = 8, .leaky = false, .lowest = INT8_MIN, .highest = INT8_MAX};
            job.output = b->results;
            kernel.run(job);
          }};
}

Probe DepthwiseProbe(const kernels::DepthwiseKernel& kernel, const std::shared_ptr<Buffers>& b) {
  return {kInt8Tap, kTaps * kValues, [&kernel, b] {
            const kernels::Format& format = kernel.format;
            const std::array<int, size_t{2} * kTaps> taps = {};
            kernels::DepthwiseJob job = {};
            job.input = job.weights = job.biases = b->zeros;
            job.taps = taps.data();
            job.steps = (kTaps + format.interleave - 1) / format.interleave;
            job.span = format.vectors * format.lanes;
            job.row_values = kValues;
            job.rows = 1;
            job.rounding = {.shift = 8, .leaky = false, .lowest = INT8_MIN, .highest = INT8_MAX};
            job.output = b->results;
            kernel.run(job);
          }};
}

std::vector<Probe> KernelProbes(const kernels::KernelSet& set, const std::shared_ptr<Buffers>& b) {
  return {DenseProbe(kInt8Product, set.dense, b),
          DenseProbe(kFloatProduct, set.dense_float, b),
          DepthwiseProbe(set.depthwise, b),
          {kInt8Step, kValues,
           [&set, b] {
             set.combine({false, {0, 1}, 3, INT8_MIN}, b->bytes, b->bytes + kValues,
                         b->out<int8_t>(), kValues);
           }},
          {kLookUp, kValues,
           [&set, b] { set.look_up(b->bytes, b->bytes, b->out<int8_t>(), kValues); }}};
}

}  // namespace

std::vector<Probe> Probes(const kernels::KernelSet* set) {
  // Each group has its own, so that none reads as floats what another has written.
  std::vector<Probe> probes = PlainProbes(std::make_shared<Buffers>());
  std::ranges::move(PictureProbes(std::make_shared<Buffers>()), std::back_inserter(probes));
  if (set != nullptr)
    std::ranges::move(KernelProbes(*set, std::make_shared<Buffers>()), std::back_inserter(probes));
  return probes;
}

}  // namespace dpuforge::runtime
