// The loops that copy, combine and pool int8 maps, for any instruction set.
#pragma once

#include "runtime/kernels/vectors.h"

namespace dpuforge::kernels {

template <class Isa, Staging kStaging>
DPUFORGE_INLINE void StagePiece(const int8_t* from, int8_t* to, int64_t bytes) {
  using Bytes = Isa::Bytes;
  constexpr int kGrowth = kStaging == Staging::kWiden ? 2 : 1;
  constexpr int64_t kWidth = sizeof(Bytes) / kGrowth;
  const auto convert = [](const void* at) __attribute__((always_inline)) {
    if constexpr (kStaging == Staging::kWiden) return Isa::Widen(at);
    if constexpr (kStaging == Staging::kOffset) return Load<Bytes>(at) ^ int8_t { -128 };
    if constexpr (kStaging == Staging::kCopy) return Load<Bytes>(at);
  };
  if (bytes >= kWidth) {
    for (int64_t i = 0; i < bytes - kWidth; i += kWidth) Store(to + i * kGrowth, convert(from + i));
    Store(to + (bytes - kWidth) * kGrowth, convert(from + bytes - kWidth));
  } else if (kStaging == Staging::kCopy && bytes <= 32) {
    CopyFew(to, from, bytes);
  } else {
    const Bytes part = Isa::LoadPart(from, bytes);
    Isa::StorePart(to, convert(&part), bytes * kGrowth);
  }
}

template <class Isa, Staging kStaging>
void Stage(const Pieces& given) {
  const Pieces pieces = given;
  for (int64_t row = 0; row < pieces.rows; ++row) {
    StagePiece<Isa, kStaging>(static_cast<const int8_t*>(pieces.from) + row * pieces.from_pitch,
                              static_cast<int8_t*>(pieces.to) + row * pieces.to_pitch,
                              pieces.bytes);
  }
}

// Applies `function` to whole vectors of two inputs, and then to what is left.
template <class Isa, class Function>
DPUFORGE_INLINE void Map(const int8_t* a, const int8_t* b, int8_t* out, int64_t count,
                         const Function& function) {
  using Bytes = Isa::Bytes;
  int64_t i = 0;
  for (; i + int64_t{sizeof(Bytes)} <= count; i += sizeof(Bytes))
    Store(out + i, function(Load<Bytes>(a + i), Load<Bytes>(b + i)));
  if (const int64_t rest = count - i; rest > 0)
    Isa::StorePart(out + i, function(Isa::LoadPart(a + i, rest), Isa::LoadPart(b + i, rest)), rest);
}

// Even and odd bytes are computed apart, each as the high half of a 16-bit word. One shift then
// both extends the sign and aligns the operand, and nothing has to cross lanes.
template <class Isa, class Function>
DPUFORGE_INLINE void MapWords(const int8_t* a, const int8_t* b, int8_t* out, int64_t count,
                              int8_t lowest, const Function& function) {
  using Bytes = Isa::Bytes;
  using Words = Isa::Words;
  using Bits = Vector<uint16_t, sizeof(Words)>;
  const auto low = Splat<Words>(int16_t{lowest});
  const auto high = Splat<Words>(int16_t{INT8_MAX});
  Map<Isa>(a, b, out, count, [&](Bytes x, Bytes y) __attribute__((always_inline)) {
    const Words even = function(Words(Bits(x) << 8), Words(Bits(y) << 8));
    const Words odd = function(Words(Bits(x) & 0xff00), Words(Bits(y) & 0xff00));
    return Bytes((Bits(Min(Max(even, low), high)) & 0xff) | Bits(Min(Max(odd, low), high)) << 8);
  });
}

template <class Isa>
void Combine(const Combination& how, const int8_t* a, const int8_t* b, int8_t* out, int64_t count) {
  using Bytes = Isa::Bytes;
  using Words = Isa::Words;
  const int first = Min(6 + how.read_shifts[0], 15);  // 8, less the guard bits.
  const int second = Min(6 + how.read_shifts[1], 15);
  const int shift = how.shift;
  const auto sum = [=](Words x, Words y) { return (x >> first) + (y >> second); };
  const auto product = [](Words x, Words y) { return (x >> 8) * (y >> 8); };
  if (shift > 0 && !how.multiply && first <= 8 && second <= 8) {  // No guard bit is lost.
    const typename Isa::WeightedSum weighted(256 >> first, 256 >> second, shift);
    const auto lowest = Splat<Bytes>(how.lowest);
    Map<Isa>(a, b, out, count, [&](Bytes x, Bytes y) { return Max(weighted(x, y), lowest); });
  } else if (shift > 0 && !how.multiply) {
    const auto half = static_cast<int16_t>(1 << (shift - 1));
    MapWords<Isa>(a, b, out, count, how.lowest,
                  [&](Words x, Words y) { return (sum(x, y) + half) >> shift; });
  } else if (shift > 0) {
    MapWords<Isa>(a, b, out, count, how.lowest,
                  [&](Words x, Words y) { return ((product(x, y) >> (shift - 1)) + 1) >> 1; });
  } else {
    const auto limit = Splat<Words>(int16_t{128});
    const auto gain = static_cast<int16_t>(1 << -shift);
    MapWords<Isa>(a, b, out, count, how.lowest, [&, multiply = how.multiply](Words x, Words y) {
      return Min(Max(multiply ? product(x, y) : sum(x, y), -limit), limit) * gain;
    });
  }
}

template <class Isa>
void LookUp(const int8_t* table, const int8_t* in, int8_t* out, int64_t count) {
  using Bytes = Isa::Bytes;
  const typename Isa::Table loaded(table);
  Map<Isa>(in, in, out, count, [&](Bytes x, Bytes /*same*/) { return loaded(x); });
}

template <class Isa, int kCount>
void RampsOf(const RampsJob job, int64_t at, const int8_t* in, int8_t* out, int64_t count) {
  using Words = Isa::Words;
  constexpr int64_t kLanes = sizeof(Words) / sizeof(int16_t);
  const int64_t pitch = job.period + kSlackBytes;
  const auto low = Splat<Words>(job.lowest);
  const auto high = Splat<Words>(int16_t{INT8_MAX});
  const auto half = static_cast<int16_t>(job.product_shift > 0 ? 1 << (job.product_shift - 1) : 0);
  const auto apply = [&](const void* from) __attribute__((always_inline)) {
    const Words x = Isa::Widen(from);
    Words mean = {};
    DPUFORGE_UNROLL
    for (int64_t k = 0; k < kCount; ++k) {
      const int16_t* row = job.rows + 2 * k * pitch + at;
      const Words level =
          Min(Max((x * Load<Words>(row) + Load<Words>(row + pitch)) >> job.shift, low), high);
      mean = k == 0 ? level : (mean + level + 1) >> 1;
    }
    if (job.product_shift >= 0)
      mean =
          Min(Max((x * mean + half) >> job.product_shift, Splat<Words>(int16_t{INT8_MIN})), high);
    at += at + kLanes < job.period ? kLanes : kLanes - job.period;
    return __builtin_convertvector(mean, Vector<int8_t, kLanes>);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(out + i, apply(in + i));
  if (i == count) return;
  const auto rest = Isa::LoadPart(in + i, count - i);
  const auto results = apply(&rest);
  __builtin_memcpy(out + i, &results, count - i);
}

template <class Isa>
void Ramps(const RampsJob& job, int channel, const int8_t* in, int8_t* out, int64_t count) {
  constexpr decltype(&RampsOf<Isa, 1>) kLoops[] = {RampsOf<Isa, 1>, RampsOf<Isa, 2>,
                                                   RampsOf<Isa, 3>, RampsOf<Isa, 4>};
  kLoops[job.count - 1](job, channel, in, out, count);
}

// The rows are combined first, which is one long loop however few channels there are.
template <class Isa>
void MaxPool(const PoolJob& given) {
  using Bytes = Isa::Bytes;
  const PoolJob job = given;
  const int64_t row_values = int64_t{job.width} * job.channels;
  auto* columns = reinterpret_cast<int8_t*>(job.scratch);
  if (job.rows <= 0) __builtin_memset(columns, INT8_MIN, row_values);
  for (int row = job.rows > 1 ? 1 : 0; row < job.rows; ++row) {
    Map<Isa>(row <= 1 ? job.input : columns, job.input + row * row_values, columns, row_values,
             [](Bytes x, Bytes y) { return Max(x, y); });
  }
  for (int64_t x = 0; x < job.outputs; ++x) {
    const int64_t start = x * job.stride - job.pad_before;
    const int64_t end = Min<int64_t>(start + job.kernel, job.width);
    for (int64_t c = 0; c < job.channels; c += sizeof(Bytes)) {
      auto best = Splat<Bytes>(int8_t{INT8_MIN});
      for (int64_t column = Max<int64_t>(start, 0); column < end; ++column)
        best = Max(best, Load<Bytes>(columns + column * job.channels + c));
      // What goes past this pixel is overwritten by the next.
      const int64_t at = x * job.channels + c;
      StoreUpTo<Isa>(job.output + at, best, int64_t{job.outputs} * job.channels - at);
    }
  }
}

template <class Isa>
void AveragePool(const PoolJob& given) {
  using Ints = Isa::Ints;
  constexpr int kLanes = sizeof(Ints) / sizeof(int32_t);
  const PoolJob job = given;
  const int64_t row_values = int64_t{job.width} * job.channels;
  auto* __restrict columns = reinterpret_cast<int32_t*>(job.scratch);
  __builtin_memset(columns, 0, (row_values + kLanes) * sizeof(int32_t));
  for (int row = 0; row < job.rows; ++row) {
    const int8_t* __restrict values = job.input + row * row_values;
    for (int64_t i = 0; i < row_values; ++i) columns[i] += values[i];
  }
  for (int64_t x = 0; x < job.outputs; ++x) {
    const int64_t start = x * job.stride - job.pad_before;
    const int64_t end = Min<int64_t>(start + job.kernel, job.width);
    for (int c = 0; c < job.channels; c += kLanes) {
      Ints sums = {};
      for (int64_t column = Max<int64_t>(start, 0); column < end; ++column)
        sums += Load<Ints>(columns + column * job.channels + c);
      const Ints rounded = (((sums * job.multiplier) >> (job.shift - 1)) + 1) >> 1;
      Isa::StorePart(job.output + x * job.channels + c, Isa::Narrow(rounded),
                     Min(job.channels - c, kLanes));
    }
  }
}

}  // namespace dpuforge::kernels
