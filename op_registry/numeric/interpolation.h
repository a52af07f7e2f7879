// The filter that bicubic resizing and grid sampling share.
#pragma once

#include <cmath>

namespace dpuforge {

inline constexpr double kUsualCubicSlope = -0.75;  // PyTorch's and ONNX's.

// Keys' cubic convolution kernel; `slope` is its derivative at distance 1.
[[nodiscard]] inline double CubicWeight(double distance, double slope) {
  const double x = std::abs(distance);
  if (x <= 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * slope : 0;
}

}  // namespace dpuforge
