#include "op_registry/numeric/quantize_values.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/vectorised.h"

namespace dpuforge {

namespace {

// dpu::Quantize without doubles: a power of two scales a float exactly, or to where that is of no
// account. Returns whether there was a NaN.
DPUFORGE_VECTORISED bool Quantize(const float* __restrict in, int64_t count, float scale,
                                  int8_t* __restrict out) {
  // Magnitudes are ordered as their bits are, with NaN last, and integers compare more cheaply.
  constexpr auto kLimit = std::bit_cast<int32_t>(256.0F);
  int32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<int32_t>(in[i] * scale * 2);
    const int32_t magnitude = bits & INT32_MAX;
    largest = std::max(largest, magnitude);
    const auto doubled = std::bit_cast<float>(std::min(magnitude, kLimit) | (bits & INT32_MIN));
    const int truncated = static_cast<int>(doubled);
    const int rounded = (truncated + (doubled < static_cast<float>(truncated) ? 0 : 1)) >> 1;
    out[i] = static_cast<int8_t>(std::min(rounded, INT8_MAX));
  }
  return largest > std::bit_cast<int32_t>(INFINITY);
}

DPUFORGE_VECTORISED void Dequantize(const int8_t* __restrict in, int64_t count, float step,
                                    float* __restrict out) {
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(in[i]) * step;
}

}  // namespace

void QuantizeValues(std::span<const float> values, int position, int8_t* out,
                    std::string_view tensor) {
  if (Quantize(values.data(), std::ssize(values), std::ldexp(1.0F, position), out))
    throw Error("'{}' holds NaN, which cannot be quantized; check the input data", tensor);
}

void DequantizeValues(std::span<const int8_t> values, int position, float* out) {
  Dequantize(values.data(), std::ssize(values), std::ldexp(1.0F, -position), out);
}

Rounding RoundingOf(std::string_view mode) {
  if (mode == "half_even") return nearbyintf;
  if (mode == "std_round") return roundf;
  if (mode == "half_up") return [](float x) { return static_cast<float>(std::floor(x + 0.5)); };
  if (mode == "half_down") return [](float x) { return static_cast<float>(std::ceil(x - 0.5)); };
  throw Error("round_mode cannot be '{}'", mode);
}

}  // namespace dpuforge
