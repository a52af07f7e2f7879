// An estimate of what noise in each channel costs at the outputs.
#pragma once

#include <span>
#include <vector>

#include "quantizer/plan.h"
#include "quantizer/tensor_statistics.h"

namespace dpuforge::quantizer {

// By point and channel: the outputs' squared error, as a share of their variance, if white noise of
// variance 1 is added just before the point is rounded. A ReLU that is off lets none through.
using Sensitivities = std::vector<std::vector<double>>;
[[nodiscard]] Sensitivities EstimateSensitivities(const Plan& plan,
                                                  std::span<const TensorStatistics> statistics);

}  // namespace dpuforge::quantizer
