// The loops of convolutions, for any instruction set.
//
// A `Product` says how one step multiplies. It has the constants of a `Format`, and:
//   Sum                              the type of a vector of sums
//   kInputBytes                      of one staged value
//   Pixels(vectors)                  how many pixels' sums fit the registers
//   Weights(from), Values(from)      load one vector's weights, and one pixel's values
//   Add(sums, values, weights)
// A depthwise one has `Step(sums, input, taps, weights)` for the last four. One with short sums has
// their type `ShortSum`, `Multiply(values, weights)` to start them, and `Lengthen(sums)`; and
// `AddStart(sums, start)` if its input is raised.
#pragma once

#include "runtime/kernels/map_loops.h"
#include "runtime/kernels/normalization_loops.h"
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

// Brings the next block's weights into the cache, a share with each run or with each step.
struct Fetcher {
  static constexpr int64_t kMaxRunShare = 8 * kCacheLine;  // More at once would stall.

  const std::byte* next;
  int64_t share = 0;
  bool by_steps = false;

  // A step has `kBytes` of weights.
  template <int kBytes>
  DPUFORGE_INLINE void EachStep() {
    __builtin_prefetch(next += share, 0, 2);
    if constexpr (kBytes > 2 * kCacheLine) __builtin_prefetch(next + kCacheLine, 0, 2);
  }

  DPUFORGE_INLINE void EachRun() {
    for (int64_t at = 0; at < share; at += kCacheLine) __builtin_prefetch(next + at, 0, 2);
    next += share;
  }
};

// On a Cortex-A53, the fetch fills the time in which a step of floats waits for its loads.
template <class Product>
inline constexpr bool kAlwaysFetchesBySteps =
#ifdef __aarch64__
    Product::kWeightBytes == sizeof(float);
#else
    false;
#endif

template <class Product>
inline constexpr int kStepInputBytes = Product::kStepValues * Product::kInputBytes;

template <class Product, class Sum, int kPixels, int kVectors>
DPUFORGE_INLINE void AddRuns(const DenseJob& job, const std::byte* const (&windows)[kPixels],
                             Sum (&sums)[kPixels][kVectors], Fetcher& fetcher) {
  constexpr int kBytes = kVectors * kStepWeightBytes<Product>;
  const std::byte* weights = job.weights;
  for (const Run *run = job.runs, *last = run + job.run_count; run != last; ++run) {
    weights += int64_t{run->skipped} * kBytes;
    int64_t offset = run->offset;
    const int64_t end = offset + int64_t{run->steps} * kStepInputBytes<Product>;
    if (kAlwaysFetchesBySteps<Product> || fetcher.by_steps) {
      do {
        fetcher.template EachStep<kBytes>();
        DenseStep<Product, false>(sums, windows, offset, weights);
      } while ((offset += kStepInputBytes<Product>) != end);
    } else {
      fetcher.EachRun();
      do {
        DenseStep<Product, false>(sums, windows, offset, weights);
      } while ((offset += kStepInputBytes<Product>) != end);
    }
  }
}

template <class Product, class Short, int kPixels, int kVectors>
DPUFORGE_INLINE void ShortRun(const Run& run, const std::byte* const (&windows)[kPixels],
                              Short (&partial)[kPixels][kVectors], const std::byte*& weights) {
  int64_t offset = run.offset;
  const int64_t end = offset + int64_t{run.steps} * kStepInputBytes<Product>;
  if constexpr (Product::kStaging == Staging::kOffset) {
    Short starts[kVectors];
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v, weights += sizeof(Short)) starts[v] = Load<Short>(weights);
    DenseStep<Product, true>(partial, windows, offset, weights);
    DPUFORGE_UNROLL
    for (int i = 0; i < kPixels * kVectors; ++i)
      Product::AddStart(partial[i / kVectors][i % kVectors], starts[i % kVectors]);
  } else {
    weights += int64_t{run.skipped} * kVectors * kStepWeightBytes<Product>;
    DenseStep<Product, true>(partial, windows, offset, weights);
  }
  while ((offset += kStepInputBytes<Product>) != end)
    DenseStep<Product, false>(partial, windows, offset, weights);
}

// The registers hold the short sums, so the long ones stay in memory until the last run.
template <class Product, class Sum, int kPixels, int kVectors>
DPUFORGE_INLINE void AddShortRuns(const DenseJob& job, const std::byte* const (&windows)[kPixels],
                                  Sum (&sums)[kPixels][kVectors], Fetcher& fetcher) {
  if (job.run_count == 0) return;
  const std::byte* weights = job.weights;
  Sum earlier[kPixels][kVectors];
  DPUFORGE_UNROLL
  for (int i = 0; i < kPixels * kVectors; ++i)
    earlier[i / kVectors][i % kVectors] = sums[i / kVectors][i % kVectors];
  typename Product::ShortSum partial[kPixels][kVectors];
  for (const Run *run = job.runs, *last = run + job.run_count - 1;; ++run) {
    asm volatile("" : "+m"(earlier));
    fetcher.EachRun();
    ShortRun<Product>(*run, windows, partial, weights);
    if (run == last) break;
    DPUFORGE_UNROLL
    for (int i = 0; i < kPixels * kVectors; ++i)
      earlier[i / kVectors][i % kVectors] += Product::Lengthen(partial[i / kVectors][i % kVectors]);
  }
  asm volatile("" : "+m"(earlier));
  DPUFORGE_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[p][v] = earlier[p][v] + Product::Lengthen(partial[p][v]);
  }
}

// Computes `kPixels` from `first` on.
template <class Product, class Output, int kVectors, int kPixels>
DPUFORGE_INLINE void DenseTile(const DenseJob& job, const Output& output, int first,
                               Fetcher& fetcher) {
  typename Product::Sum sums[kPixels][kVectors];
  const std::byte* windows[kPixels];
  DPUFORGE_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    windows[p] = job.input + job.windows[first + p];
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[p][v] = output.Start(v);
  }
  if constexpr (Product::kShortSums) {
    AddShortRuns<Product>(job, windows, sums, fetcher);
  } else {
    AddRuns<Product>(job, windows, sums, fetcher);
  }
  // Copies, which the stores cannot change.
  std::byte* const to = job.output;
  const int* const outputs = job.outputs + first;
  const int channels = job.channels;
  DPUFORGE_UNROLL
  for (int p = 0; p < kPixels; ++p) output.Finish(sums[p], to + outputs[p], channels);
}

// `tiles` of `kPixels` each, from `first` on.
template <class Product, class Output, int kVectors, int kPixels>
[[gnu::noinline]] void DenseTiles(const DenseJob& job, int first, int tiles, Fetcher& shared) {
  const Output output(job.biases, job.rounding);
  Fetcher fetcher = shared;
  for (; tiles > 0; --tiles, first += kPixels)
    DenseTile<Product, Output, kVectors, kPixels>(job, output, first, fetcher);
  shared = fetcher;
}

// A small tile waits for its weights, so the pixels are shared evenly among as few as can be.
template <class Product, class Output, int kVectors, int kPixels = Product::Pixels(kVectors)>
DPUFORGE_INLINE void EvenTiles(const DenseJob& job, int first, int tiles, Fetcher& fetcher) {
  if (const int full = job.pixels - first - tiles * (kPixels - 1); full > 0) {
    DenseTiles<Product, Output, kVectors, kPixels>(job, first, full, fetcher);
    first += full * kPixels;
    tiles -= full;
  }
  if constexpr (kPixels > 1) {
    if (tiles > 0) EvenTiles<Product, Output, kVectors, kPixels - 1>(job, first, tiles, fetcher);
  }
}

template <class Product, class Output, int kVectors>
void DenseBlock(const DenseJob& job) {
  constexpr int kPixels = Product::Pixels(kVectors);
  const int tiles = (job.pixels + kPixels - 1) / kPixels;
  if (tiles == 0) return;
  Fetcher fetcher = {job.weights};
  if (job.upcoming.first != nullptr) {
    fetcher = {job.upcoming.first, job.upcoming.bytes / (tiles * Max(job.run_count, 1)) + 1};
    if (!Product::kShortSums &&
        (kAlwaysFetchesBySteps<Product> || fetcher.share > Fetcher::kMaxRunShare))
      fetcher = {fetcher.next, (kVectors * kStepWeightBytes<Product> + tiles - 1) / tiles, true};
  }
  EvenTiles<Product, Output, kVectors>(job, 0, tiles, fetcher);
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
constexpr KernelSet MakeSet(const char* name, const WinogradKernel& winograd) noexcept {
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
          .average_pool = AveragePool<Isa>,
          .share = Share<Isa>,
          .sum_pixels = SumPixels<Isa>,
          .sum_channels = SumChannels<Isa>,
          .normalize = Normalize<Isa>};
}

}  // namespace dpuforge::kernels
