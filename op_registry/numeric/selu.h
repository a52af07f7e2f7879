// The constants of SELU, which is a gain times an ELU.
#pragma once

namespace dpuforge {

inline constexpr double kSeluAlpha = 1.6732632423543772;
inline constexpr double kSeluGain = 1.0507009873554805;

}  // namespace dpuforge
