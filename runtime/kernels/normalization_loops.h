// The loops of softmax, LayerNorm and GroupNorm, for any instruction set. Each takes a vector of
// bytes at a time, as four of 32-bit values: an in-order core then has four chains to interleave.
#pragma once

#include "runtime/kernels/vectors.h"

namespace dpuforge::kernels {

// Reads no more than the `left` values that there are. Zeros stand for the others.
template <class Isa>
DPUFORGE_INLINE void WidenUpTo(const int8_t* from, int64_t left, typename Isa::Ints (&values)[4]) {
  if (left >= int64_t{sizeof(typename Isa::Bytes)}) return Isa::WidenToInts(from, values);
  const auto part = Isa::LoadPart(from, left);
  Isa::WidenToInts(&part, values);
}

template <class Sum, class V>
DPUFORGE_INLINE Sum SumOfLanes(V vector) {
  Sum sum = 0;
  DPUFORGE_UNROLL
  for (size_t i = 0; i < sizeof(V) / sizeof(vector[0]); ++i) sum += vector[i];
  return sum;
}

template <class Isa>
DPUFORGE_INLINE int LargestOf(const int8_t* row, int length) {
  using Bytes = Isa::Bytes;
  constexpr int kWidth = sizeof(Bytes);
  int8_t largest = INT8_MIN;
  if (length < kWidth) {
    for (int i = 0; i < length; ++i) largest = Max(largest, row[i]);
    return largest;
  }
  auto best = Load<Bytes>(row + length - kWidth);
  for (int i = 0; i < length - kWidth; i += kWidth) best = Max(best, Load<Bytes>(row + i));
  return Isa::Largest(best);
}

// No look-up in vectors beats this, since each sum waits for the one before.
DPUFORGE_INLINE int32_t RunningSums(const int8_t* row, int length, const int32_t* powers,
                                    int32_t* sums) {
  constexpr int kGroup = 8;
  int32_t sum = 0;
  int i = 0;
  for (; i + kGroup <= length; i += kGroup) {
    int32_t group[kGroup];
    DPUFORGE_UNROLL
    for (int k = 0; k < kGroup; ++k) {
      group[k] = powers[row[i + k]];
      asm("" : "+r"(group[k]));  // Or GCC builds vectors of them, lane by lane.
    }
    DPUFORGE_UNROLL
    for (int k = 0; k < kGroup; ++k) sums[i + k] = sum += group[k];
  }
  for (; i < length; ++i) sums[i] = sum += powers[row[i]];
  return sum;
}

template <class Isa>
void Share(const ShareJob& given) {
  using Ints = Isa::Ints;
  using Floats = Isa::Floats;
  constexpr int kLanes = sizeof(Ints) / sizeof(int32_t);
  const ShareJob job = given;
  __builtin_memset(job.sums + job.length, 0, kSlackBytes);
  for (int64_t at = 0; at < job.rows * job.length; at += job.length) {
    const int8_t* row = job.input + at;
    const int32_t total =
        RunningSums(row, job.length, job.powers - LargestOf<Isa>(row, job.length), job.sums);
    const auto halves = Splat<Floats>(job.halves / static_cast<float>(total));
    Ints before = {};
    for (int i = 0; i < job.length; i += 4 * kLanes) {
      Ints shares[4];
      DPUFORGE_UNROLL
      for (int v = 0; v < 4; ++v) {
        const Ints levels = Isa::RoundHalves(
            __builtin_convertvector(Load<Ints>(job.sums + i + v * kLanes), Floats) * halves);
        shares[v] = levels - Isa::Preceding(before, levels);
        before = levels;
      }
      // What goes past this row is overwritten by the next.
      StoreUpTo<Isa>(job.output + at + i, Isa::NarrowInOrder(shares),
                     job.rows * job.length - at - i);
    }
  }
}

template <class Isa>
void SumPixels(const Rows& given, const int32_t* scales, Sums* sums) {
  using Ints = Isa::Ints;
  using Longs = Vector<int64_t, sizeof(Ints)>;
  constexpr int kLanes = sizeof(Ints) / sizeof(int32_t);
  const Rows rows = given;
  for (int64_t pixel = 0; pixel < rows.count; ++pixel) {
    Ints values = {};
    Longs squares[2] = {};
    for (int c = 0; c < rows.length; c += 4 * kLanes) {
      Ints x[4];
      WidenUpTo<Isa>(rows.values + pixel * rows.length + c, rows.length - c, x);
      DPUFORGE_UNROLL
      for (int v = 0; v < 4; ++v) x[v] *= Load<Ints>(scales + c + v * kLanes);
      values += (x[0] + x[1]) + (x[2] + x[3]);
      DPUFORGE_UNROLL
      for (const Ints& scaled : x) Isa::AddSquares(squares, scaled);
    }
    sums[pixel] = {SumOfLanes<int64_t>(values), SumOfLanes<int64_t>(squares[0] + squares[1])};
  }
}

template <class Isa>
void SumChannels(const Rows& given, Sums* sums) {
  using Ints = Isa::Ints;
  constexpr int kLanes = sizeof(Ints) / sizeof(int32_t);
  const Rows rows = given;
  for (int c = 0; c < rows.length; c += 4 * kLanes) {
    Ints values[4] = {};
    Ints squares[4] = {};
    for (int64_t pixel = 0; pixel < rows.count; ++pixel) {
      Ints x[4];
      const int64_t at = pixel * rows.length + c;
      WidenUpTo<Isa>(rows.values + at, rows.count * rows.length - at, x);
      DPUFORGE_UNROLL
      for (int v = 0; v < 4; ++v) {
        values[v] += x[v];
        squares[v] += x[v] * x[v];
      }
    }
    int32_t lanes[2][4 * kLanes];
    DPUFORGE_UNROLL
    for (int v = 0; v < 4; ++v) {
      Store(&lanes[0][v * kLanes], values[v]);
      Store(&lanes[1][v * kLanes], squares[v]);
    }
    for (int k = 0; k < Min(4 * kLanes, rows.length - c); ++k) {
      sums[c + k].values += lanes[0][k];
      sums[c + k].squares += lanes[1][k];
    }
  }
}

template <class Isa, bool kStandardizes>
void NormalizeRows(const NormJob job) {
  using Bytes = Isa::Bytes;
  using Ints = Isa::Ints;
  using Floats = Isa::Floats;
  constexpr int kLanes = sizeof(Ints) / sizeof(int32_t);
  const auto lowest = Splat<Bytes>(job.lowest);
  const int64_t end = job.input.count * job.input.length;
  for (int64_t pixel = 0; pixel < job.input.count; ++pixel) {
    const Standard standard = kStandardizes ? job.standards[pixel] : Standard{};
    for (int c = 0; c < job.input.length; c += 4 * kLanes) {
      const int64_t at = pixel * job.input.length + c;
      Ints x[4];
      WidenUpTo<Isa>(job.input.values + at, end - at, x);
      DPUFORGE_UNROLL
      for (int v = 0; v < 4; ++v) {
        const int first = c + v * kLanes;
        Floats y = __builtin_convertvector(x[v], Floats);
        if constexpr (kStandardizes)
          y = (y * Load<Floats>(job.scales + first) - standard.mean) * standard.factor;
        x[v] = Isa::RoundHalves(y * Load<Floats>(job.gains + first) +
                                Load<Floats>(job.offsets + first));
      }
      // What goes past this pixel is overwritten by the next.
      StoreUpTo<Isa>(job.output + at, Max(Isa::NarrowInOrder(x), lowest), end - at);
    }
  }
}

template <class Isa>
void Normalize(const NormJob& job) {
  if (job.standards != nullptr) return NormalizeRows<Isa, true>(job);
  NormalizeRows<Isa, false>(job);
}

}  // namespace dpuforge::kernels
