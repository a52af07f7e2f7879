// The ranges that a configuration's methods give, and the grids of its schemes.
#pragma once

#include <array>

#include "quantizer/prepare/config.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

using Range = std::array<float, 2>;  // It includes 0.

[[nodiscard]] Range RangeOf(const Histogram& values, const Scheme& scheme);
[[nodiscard]] Range RangeOf(const TensorStatistics& statistics, const Scheme& scheme);

// A value is (level - zero) * step.
struct Grid {
  Grid(const Range& range, const Scheme& scheme);
  float step = 1;
  float zero = 0;
};

}  // namespace dpuforge::quantizer
