// Whole buffers between float and int8.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace dpuforge {

// Rounds as the DPU does. Throws Error, naming `tensor`, for NaN, which int8 cannot hold.
void QuantizeValues(std::span<const float> values, int position, int8_t* out,
                    std::string_view tensor);

void DequantizeValues(std::span<const int8_t> values, int position, float* out);

// Rounding to a whole number, by the name that a configuration gives its treatment of ties.
using Rounding = float (*)(float);
[[nodiscard]] Rounding RoundingOf(std::string_view mode);

}  // namespace dpuforge
