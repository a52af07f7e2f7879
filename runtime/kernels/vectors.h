// What the loops of every kernel set are written in.
//
// A set's file is compiled with its own instruction flags. The linker may keep any one copy of an
// inline function, so such a file must use none that other files also have, as std::min is: it
// could then run on a processor that lacks those instructions. Hence everything here depends on the
// set's own `Isa` type, or is always inlined.
//
// An `Isa` names its vectors `Bytes`, `Words`, `Ints` and `Floats`, and has these functions:
//   StorePart(to, vector, bytes) and LoadPart(from, bytes)   for fewer bytes than a vector has
//   Narrow(sums)     1, 2 or 4 vectors to saturated int8, in the order that `Slot` gives
//   Shift(sums, shifts)   to the right; all the shifts are the same
//   Table(entries)(bytes)   a look-up in 256 entries, unless the set has its own `LookUp`
//   WeightedSum(first, second, shift)(x, y)   of bytes, rounded and saturated; the weights are at
//                    most 4, and the shift is from 1 to 15
//   Widen(from)      the int8 values that fill `Words`
//   WidenToInts(from, four), NarrowInOrder(four)   between `Bytes` and four `Ints`
//   Largest(bytes)
//   Preceding(before, ints)   each lane's neighbour below; the first gets the last of `before`
//   AddSquares(two, ints)   to two vectors of 64-bit sums, in any lanes
//   RoundHalves(floats)   half of each, with ties rounded up; from 2^29 on, no less than that
//   MultiplyAdd(sums, values, weights)   of floats, fused
#pragma once

#include "runtime/kernels/kernel_set.h"

#define DPUFORGE_INLINE [[gnu::always_inline]] inline
#define DPUFORGE_UNROLL _Pragma("GCC unroll 16")

namespace dpuforge::kernels {

template <class T, int kBytes>
using Vector [[gnu::vector_size(kBytes)]] = T;

template <class T>
DPUFORGE_INLINE T Load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
DPUFORGE_INLINE void Store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof(T));
}

template <class T>
DPUFORGE_INLINE T Min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
DPUFORGE_INLINE T Max(T a, T b) {
  return a > b ? a : b;
}

template <class V, class T>
DPUFORGE_INLINE V Splat(T value) {
  return value - V{};
}

// Between one and two values of T, by two moves that may overlap.
template <class T>
DPUFORGE_INLINE void CopyEnds(std::byte* to, const std::byte* from, int64_t bytes) {
  Store(to, Load<T>(from));
  Store(to + bytes - sizeof(T), Load<T>(from + bytes - sizeof(T)));
}

// From 1 to 32 bytes.
DPUFORGE_INLINE void CopyFew(void* to, const void* from, int64_t bytes) {
  auto* out = static_cast<std::byte*>(to);
  const auto* in = static_cast<const std::byte*>(from);
  if (bytes >= 16) return CopyEnds<Vector<int8_t, 16>>(out, in, bytes);
  if (bytes >= 8) return CopyEnds<uint64_t>(out, in, bytes);
  if (bytes >= 4) return CopyEnds<uint32_t>(out, in, bytes);
  out[0] = in[0];
  if (bytes >= 2) out[1] = in[1];
  if (bytes >= 3) out[2] = in[2];
}

// For an instruction set without masks.
template <class Bytes>
struct PartsThroughMemory {
  template <class V>
  DPUFORGE_INLINE static void StorePart(void* to, V vector, int64_t bytes) {
    std::byte spilled[sizeof(V) < 16 ? 16 : sizeof(V)];
    Store(spilled, vector);
    CopyFew(to, spilled, bytes);
  }
  DPUFORGE_INLINE static Bytes LoadPart(const void* from, int64_t bytes) {
    Bytes vector = {};
    CopyFew(&vector, from, bytes);
    return vector;
  }
};

template <class Isa, class V>
DPUFORGE_INLINE void StoreUpTo(void* to, V vector, int64_t bytes) {
  if (bytes >= int64_t{sizeof(V)}) return Store(to, vector);
  Isa::StorePart(to, vector, bytes);
}

}  // namespace dpuforge::kernels
