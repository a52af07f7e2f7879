// The loops of convolutions, for any instruction set.
//
// A `Product` says how one step multiplies. It has the constants of a `Format`, and:
//   Sum                              the type of a vector of sums
//   kInputBytes                      of one staged value
//   Pixels(vectors)                  how many pixels' sums fit the registers
//   Weights(from), Values(from)      load one vector's weights, and one pixel's values
//   Add(sums, values, weights)
// A depthwise one has `Step(sums, input, taps, weights)` for the last four.
#pragma once

#include "runtime/kernels/map_loops.h"
#include "runtime/kernels/vectors.h"

namespace dpuforge::kernels {

// Twice the sum, with the bias's last bit, is the DPU's accumulator.
template <class Ints>
DPUFORGE_INLINE Ints RoundLeaky(Ints sums, Ints last_bits, int shift) {
  const Ints total = sums + sums + last_bits;
  // From -1256 down the result is -128, and above it the product fits 32 bits. 13/128 is the slope.
  const Ints limited = Min(Max(total, Splat<Ints>(-1256 * (2 << shift))), Ints{});
  return (((Max(total, Ints{}) >> shift) + ((limited * 13) >> (shift + 7))) + 1) >> 1;
}

// Starts and finishes the sums of one block of int8 outputs.
template <class Isa, int kVectors, bool kLeaky>
class FixedOutput {
 public:
  using Ints = Isa::Ints;
  using Bytes = decltype(Isa::Narrow(Ints{}, Ints{}));
  static constexpr int kValueBytes = 1;

  DPUFORGE_INLINE FixedOutput(const std::byte* biases, const Rounding& rounding)
      : biases_(biases),
        shift_(rounding.shift),
        shifts_(Splat<Ints>(rounding.shift)),
        lowest_(Splat<Bytes>(rounding.lowest)),
        highest_(Splat<Bytes>(rounding.highest)) {}

  [[nodiscard]] DPUFORGE_INLINE Ints Start(int v) const {
    return Load<Ints>(biases_ + v * sizeof(Ints));
  }

  DPUFORGE_INLINE void Finish(const Ints (&sums)[kVectors], std::byte* to, int count) const {
    Ints r[kVectors];
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      r[v] =
          kLeaky ? RoundLeaky(sums[v], Start(kVectors + v), shift_) : Isa::Shift(sums[v], shifts_);
    Bytes bytes;
    if constexpr (kVectors == 1) bytes = Isa::Narrow(r[0]);
    if constexpr (kVectors == 2) bytes = Isa::Narrow(r[0], r[1]);
    if constexpr (kVectors == 4) bytes = Isa::Narrow(r[0], r[1], r[2], r[3]);
    bytes = Min(Max(bytes, lowest_), highest_);
    constexpr int kWidth = kVectors * sizeof(Ints) / sizeof(int32_t);
    if (count >= kWidth) {
      Store(to, Load<Vector<int8_t, kWidth>>(&bytes));
    } else {
      Isa::StorePart(to, bytes, count);
    }
  }

 private:
  const std::byte* biases_;
  int shift_;
  Ints shifts_;
  Bytes lowest_;
  Bytes highest_;
};

template <class Isa, int kVectors>
class FloatOutput {
 public:
  using Floats = Isa::Floats;
  static constexpr int kValueBytes = sizeof(float);

  DPUFORGE_INLINE FloatOutput(const std::byte* biases, const Rounding& /*rounding*/)
      : biases_(biases) {}

  [[nodiscard]] DPUFORGE_INLINE Floats Start(int /*v*/) const { return Floats{}; }

  DPUFORGE_INLINE void Finish(const Floats (&sums)[kVectors], std::byte* to, int count) const {
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int at = v * sizeof(Floats);
      if (at < count * kValueBytes)
        StoreUpTo<Isa>(to + at, sums[v] + Load<Floats>(biases_ + at), count * kValueBytes - at);
    }
  }

 private:
  const std::byte* biases_;
};

// One fused multiplication and addition after another, so every set gives the same floats.
template <class Isa, int kWidest, int kWidePixels>
struct FloatProduct {
  using Sum = Isa::Floats;
  static constexpr Staging kStaging = Staging::kCopy;
  static constexpr int kVectors = kWidest, kInterleave = 1, kStepValues = 1;
  static constexpr int kInputBytes = sizeof(float), kWeightBytes = sizeof(float);
  static constexpr bool kShortSums = false;

  static constexpr int Pixels(int vectors) { return vectors == kWidest ? kWidePixels : 8; }
  DPUFORGE_INLINE static Sum Weights(const std::byte* from) { return Load<Sum>(from); }
  DPUFORGE_INLINE static Sum Values(const std::byte* from) { return Splat<Sum>(Load<float>(from)); }
  DPUFORGE_INLINE static void Add(Sum& sums, Sum values, Sum weights) {
    sums = Isa::MultiplyAdd(sums, values, weights);
  }
  DPUFORGE_INLINE static void Step(Sum (&sums)[kVectors], const std::byte* input, const int* taps,
                                   const std::byte* weights) {
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      Add(sums[v], Load<Sum>(input + *taps + v * sizeof(Sum)), Weights(weights + v * sizeof(Sum)));
  }
};

template <class Product, class Sum = Product::Sum>
inline constexpr int kLanes = sizeof(Sum) / sizeof(int32_t);

// Of one step, for one vector of sums.
template <class Product>
inline constexpr int kStepWeightBytes =
    kLanes<Product> * Product::kStepValues * Product::kWeightBytes;

template <class Product, bool kFirst, class Sum, int kPixels, int kVectors>
DPUFORGE_INLINE void DenseStep(Sum (&sums)[kPixels][kVectors],
                               const std::byte* const (&windows)[kPixels], int64_t offset,
                               const std::byte*& weights) {
  decltype(Product::Weights(weights)) loaded[kVectors];
  DPUFORGE_UNROLL
  for (int v = 0; v < kVectors; ++v, weights += kStepWeightBytes<Product>)
    loaded[v] = Product::Weights(weights);
  DPUFORGE_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    const auto values = Product::Values(windows[p] + offset);
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kFirst) {
        sums[p][v] = Product::Multiply(values, loaded[v]);
      } else {
        Product::Add(sums[p][v], values, loaded[v]);
      }
    }
  }
}

// Computes `kPixels` from `first` on. `upcoming` advances by `upcoming_step` with each step.
template <class Product, class Output, int kVectors, int kPixels>
DPUFORGE_INLINE void DenseTile(const DenseJob& job, const Output& output, int first,
                               const std::byte*& upcoming, int upcoming_step) {
  using Sum = Product::Sum;
  constexpr int kStepBytes = Product::kStepValues * Product::kInputBytes;
  Sum sums[kPixels][kVectors];
  const std::byte* windows[kPixels];
  DPUFORGE_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    windows[p] = job.input + job.windows[first + p];
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[p][v] = output.Start(v);
  }
  const std::byte* weights = job.weights;
  for (const Run *run = job.runs, *last = run + job.run_count; run != last; ++run) {
    int64_t offset = run->offset;
    const int64_t end = offset + int64_t{run->steps} * kStepBytes;
    if constexpr (Product::kShortSums) {
      typename Product::ShortSum partial[kPixels][kVectors];
      DenseStep<Product, true>(partial, windows, offset, weights);
      while ((offset += kStepBytes) != end) {
        __builtin_prefetch(upcoming += upcoming_step, 0, 2);
        DenseStep<Product, false>(partial, windows, offset, weights);
      }
      DPUFORGE_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        DPUFORGE_UNROLL
        for (int v = 0; v < kVectors; ++v) Product::Flush(sums[p][v], partial[p][v]);
      }
    } else {
      do {
        __builtin_prefetch(upcoming += upcoming_step, 0, 2);
        DenseStep<Product, false>(sums, windows, offset, weights);
      } while ((offset += kStepBytes) != end);
    }
  }
  DPUFORGE_UNROLL
  for (int p = 0; p < kPixels; ++p)
    output.Finish(sums[p], job.output + job.outputs[first + p], job.channels);
}

template <class Product, class Output, int kVectors>
[[gnu::noinline]] void DenseBlock(const DenseJob& given) {
  constexpr int kPixels = Product::Pixels(kVectors);
  const DenseJob job = given;  // A copy cannot be changed by the stores.
  const Output output(job.biases, job.rounding);
  // Each tile fetches its share of a step.
  const std::byte* upcoming = job.upcoming != nullptr ? job.upcoming : job.weights;
  const int tiles = Max(job.pixels / kPixels, 1);
  const int step = job.upcoming != nullptr ? kVectors * kStepWeightBytes<Product> / tiles : 0;
  int first = 0;
  for (; first + kPixels <= job.pixels; first += kPixels)
    DenseTile<Product, Output, kVectors, kPixels>(job, output, first, upcoming, step);
  for (; first + 2 <= job.pixels; first += 2)
    DenseTile<Product, Output, kVectors, 2>(job, output, first, upcoming, 0);
  if (first < job.pixels) DenseTile<Product, Output, kVectors, 1>(job, output, first, upcoming, 0);
}

// `kSteps` is 0 if only the job knows their number.
template <class Product, class Output, int kSteps>
[[gnu::noinline]] void DepthwiseRows(const DepthwiseJob& given) {
  using Sum = Product::Sum;
  constexpr int kVectors = Product::kVectors;
  constexpr int kWidth = kVectors * sizeof(Sum) / 4;
  constexpr int kStepBytes = kVectors * kStepWeightBytes<Product>;
  const DepthwiseJob job = given;
  const int steps = kSteps > 0 ? kSteps : job.steps;
  // Copies, which the stores cannot change, may stay in registers.
  int own_taps[kSteps * Product::kInterleave + 1];
  alignas(Sum) std::byte own_weights[kSteps * kStepBytes + 1];
  __builtin_memcpy(own_taps, job.taps, sizeof(own_taps) - sizeof(int));
  const int* taps = kSteps > 0 ? own_taps : job.taps;
  for (int block = 0; block * kWidth < job.span; ++block) {
    const std::byte* weights = job.weights + int64_t{block} * steps * kStepBytes;
    if constexpr (kSteps > 0) {
      DPUFORGE_UNROLL
      for (int at = 0; at < kSteps * kStepBytes; at += sizeof(Sum))
        Store(own_weights + at, Load<Sum>(weights + at));
      weights = own_weights;
    }
    const Output output(job.biases + block * 2 * kVectors * sizeof(Sum), job.rounding);
    const int start = Min(block * kWidth, job.span - kWidth);
    for (int row = 0; row < job.rows; ++row) {
      for (int64_t i = start; i < job.row_values; i += job.span) {
        const std::byte* input = job.input + row * job.input_pitch + i * Product::kInputBytes;
        Sum sums[kVectors];
        DPUFORGE_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[v] = output.Start(v);
#pragma GCC unroll 9
        for (int step = 0; step < kSteps; ++step)
          Product::Step(sums, input, taps + step * Product::kInterleave,
                        weights + step * kStepBytes);
        for (int step = kSteps; step < steps; ++step)
          Product::Step(sums, input, taps + step * Product::kInterleave,
                        weights + step * kStepBytes);
        output.Finish(sums, job.output + row * job.output_pitch + i * Output::kValueBytes,
                      static_cast<int>(Min<int64_t>(job.row_values - i, kWidth)));
      }
    }
  }
}

template <class Isa, class Product, int kVectors = Product::kVectors>
void Dense(const DenseJob& job) {
  if constexpr (kVectors > 1) {
    if (job.vectors < kVectors) return Dense<Isa, Product, kVectors / 2>(job);
  }
  if constexpr (Product::kWeightBytes == sizeof(float)) {
    DenseBlock<Product, FloatOutput<Isa, kVectors>, kVectors>(job);
  } else if (job.rounding.leaky) {
    DenseBlock<Product, FixedOutput<Isa, kVectors, true>, kVectors>(job);
  } else {
    DenseBlock<Product, FixedOutput<Isa, kVectors, false>, kVectors>(job);
  }
}

template <class Isa, class Product>
void Depthwise(const DepthwiseJob& job) {
  constexpr int kVectors = Product::kVectors;
  constexpr int kStepsOf3x3 = (9 + Product::kInterleave - 1) / Product::kInterleave;
  if constexpr (Product::kWeightBytes == sizeof(float)) {
    DepthwiseRows<Product, FloatOutput<Isa, kVectors>, 0>(job);
  } else if (job.rounding.leaky) {
    DepthwiseRows<Product, FixedOutput<Isa, kVectors, true>, 0>(job);
  } else if (job.steps == kStepsOf3x3) {
    DepthwiseRows<Product, FixedOutput<Isa, kVectors, false>, kStepsOf3x3>(job);
  } else {
    DepthwiseRows<Product, FixedOutput<Isa, kVectors, false>, 0>(job);
  }
}

template <class Isa, class Product>
inline constexpr Format kFormat = {.staging = Product::kStaging,
                                   .lanes = kLanes<Product>,
                                   .vectors = Product::kVectors,
                                   .interleave = Product::kInterleave,
                                   .step_values = Product::kStepValues,
                                   .weight_bytes = Product::kWeightBytes,
                                   .short_sums = Product::kShortSums,
                                   .stage = Stage<Isa, Product::kStaging>};

template <class Isa, class Signed, class NonNegative, class Taps, class Float>
constexpr KernelSet MakeSet(const char* name, const WinogradKernel& winograd = {}) noexcept {
  return {.name = name,
          .dense = {kFormat<Isa, Signed>, Dense<Isa, Signed>},
          .dense_non_negative = {kFormat<Isa, NonNegative>, Dense<Isa, NonNegative>},
          .dense_float = {kFormat<Isa, Float>, Dense<Isa, Float>},
          .winograd = winograd,
          .depthwise = {kFormat<Isa, Taps>, Depthwise<Isa, Taps>},
          .depthwise_float = {kFormat<Isa, Float>, Depthwise<Isa, Float>},
          .combine = Combine<Isa>,
          .look_up = LookUp<Isa>,
          .ramps = Ramps<Isa>,
          .copy = Stage<Isa, Staging::kCopy>,
          .max_pool = MaxPool<Isa>,
          .average_pool = AveragePool<Isa>};
}

}  // namespace dpuforge::kernels
