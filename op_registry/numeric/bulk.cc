#include "op_registry/numeric/bulk.h"

#include <algorithm>
#include <cstring>

#include "base/math.h"
#include "base/vectorised.h"

namespace dpuforge {
namespace {

constexpr int64_t kChunkValues = 1 << 13;

// Runs of at least `kBytes`, by moves of that size, of which the last may overlap.
template <int kBytes>
[[gnu::always_inline]] inline void CopyRunsBy(const Plane& plane, const char* from, char* to) {
  const auto [rows, length, from_steps, to_steps] = plane;
  for (int64_t row = 0; row < rows; ++row) {
    const char* in = from + row * from_steps.row;
    char* out = to + row * to_steps.row;
    std::memcpy(out, in, kBytes);
    for (int64_t i = length - kBytes; i > 0; i -= kBytes) std::memcpy(out + i, in + i, kBytes);
  }
}

// Of bytes. A call of memcpy costs more than a short run does.
DPUFORGE_VECTORISED void CopyRuns(const Plane& plane, const char* from, char* to) {
  if (plane.length > 256) {
    for (int64_t row = 0; row < plane.rows; ++row)
      std::memcpy(to + row * plane.to.row, from + row * plane.from.row, plane.length);
  } else if (plane.length >= 16) {
    CopyRunsBy<16>(plane, from, to);
  } else if (plane.length >= 8) {
    CopyRunsBy<8>(plane, from, to);
  } else if (plane.length >= 4) {
    CopyRunsBy<4>(plane, from, to);
  } else {
    CopyRunsBy<1>(plane, from, to);
  }
}

// The colour planes of a picture, into its pixels.
DPUFORGE_VECTORISED void InterleaveThree(const char* __restrict from, int64_t step, int64_t pixels,
                                         char* __restrict to) {
  for (int64_t i = 0; i < pixels; ++i) {
    for (int c = 0; c < 3; ++c) to[3 * i + c] = from[c * step + i];
  }
}

// In strips, so that a transpose uses each cache line that it reads.
template <size_t kBytes>
void CopyElements(Plane plane, const char* from, char* to) {
  constexpr int64_t kStrip = 32;
  if (plane.length < std::min<int64_t>(plane.rows, 8)) {
    plane = {plane.length,
             plane.rows,
             {plane.from.element, plane.from.row},
             {plane.to.element, plane.to.row}};
  }
  for (int64_t first = 0; first < plane.length; first += kStrip) {
    const int64_t count = std::min(kStrip, plane.length - first);
    for (int64_t row = 0; row < plane.rows; ++row) {
      const char* in = from + (row * plane.from.row + first * plane.from.element) * int64_t{kBytes};
      char* out = to + (row * plane.to.row + first * plane.to.element) * int64_t{kBytes};
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(out + i * plane.to.element * int64_t{kBytes},
                    in + i * plane.from.element * int64_t{kBytes}, kBytes);
      }
    }
  }
}

DPUFORGE_VECTORISED void Rescale(const int8_t* in, int64_t count, int shift, int8_t* out) {
  // One multiplication and a fixed shift serve both directions within 16 bits.
  if (shift > 0) {
    const auto gain = static_cast<int16_t>(shift > 8 ? 0 : 256 >> shift);
    for (int64_t i = 0; i < count; ++i)
      out[i] = static_cast<int8_t>(static_cast<int16_t>(in[i] * gain + 128) >> 8);
  } else {
    const auto gain = static_cast<int16_t>(1 << std::min(-shift, 7));
    for (int64_t i = 0; i < count; ++i)
      out[i] = static_cast<int8_t>(
          std::clamp<int16_t>(static_cast<int16_t>(in[i] * gain), INT8_MIN, INT8_MAX));
  }
}

}  // namespace

void ForEachChunk(ThreadPool& pool, int64_t count, FunctionRef<void(int64_t, int64_t)> body,
                  int64_t item_values) {
  const int64_t size = CeilDiv(kChunkValues, std::max<int64_t>(item_values, 1));
  pool.ParallelFor(static_cast<int>(CeilDiv(count, size)),
                   [&](int index) { body(index * size, std::min(size, count - index * size)); });
}

void RescaleValues(const int8_t* in, int64_t count, int shift, int8_t* out) {
  Rescale(in, count, shift, out);
}

void CopyPlane(const Plane& plane, int element_bytes, const void* from, void* to) {
  const auto* in = static_cast<const char*>(from);
  auto* out = static_cast<char*>(to);
  if (plane.rows <= 0 || plane.length <= 0) return;
  if (plane.from.element == 1 && plane.to.element == 1) {
    return CopyRuns({plane.rows,
                     plane.length * element_bytes,
                     {plane.from.row * element_bytes, 1},
                     {plane.to.row * element_bytes, 1}},
                    in, out);
  }
  if (element_bytes == 1 && plane.length == 3 && plane.from.row == 1 && plane.to.row == 3 &&
      plane.to.element == 1)
    return InterleaveThree(in, plane.from.element, plane.rows, out);
  if (element_bytes == 1) return CopyElements<1>(plane, in, out);
  if (element_bytes == 2) return CopyElements<2>(plane, in, out);
  if (element_bytes == 4) return CopyElements<4>(plane, in, out);
  CopyElements<8>(plane, in, out);
}

}  // namespace dpuforge
