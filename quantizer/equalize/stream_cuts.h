#pragma once

#include <span>

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// Cuts each running sum where one set of gains would cost more than another rounding does.
[[nodiscard]] StreamCuts ChooseStreamCuts(const Model& model,
                                          std::span<const TensorStatistics> statistics);

}  // namespace dpuforge::quantizer
