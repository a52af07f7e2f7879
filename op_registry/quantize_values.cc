#include "op_registry/quantize_values.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "dpu/arithmetic.h"

namespace dpuforge {

void QuantizeValues(std::span<const float> values, int position, int8_t* out,
                    std::string_view tensor) {
  if (std::ranges::count_if(values, [](float x) { return std::isnan(x); }) > 0) {
    throw Error("'{}' holds NaN, which cannot be quantized; check the input data", tensor);
  }
  const double scale = std::ldexp(1.0, position);
  std::ranges::transform(values, out, [scale](float x) { return dpu::Quantize(x, scale); });
}

void DequantizeValues(std::span<const int8_t> values, int position, float* out) {
  const float step = std::ldexp(1.0F, -position);
  std::ranges::transform(values, out, [step](int8_t q) { return static_cast<float>(q) * step; });
}

Rounding RoundingOf(std::string_view mode) {
  if (mode == "half_even") return nearbyintf;
  if (mode == "std_round") return roundf;
  if (mode == "half_up") return [](float x) { return static_cast<float>(std::floor(x + 0.5)); };
  if (mode == "half_down") return [](float x) { return static_cast<float>(std::ceil(x - 0.5)); };
  throw Error("round_mode cannot be '{}'", mode);
}

}  // namespace dpuforge
