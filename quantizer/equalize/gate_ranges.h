#pragma once

#include <span>

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// For the gates of which many channels stay far below 1. The model has no stretched gates yet.
[[nodiscard]] GateRanges ChooseGateRanges(const Model& model,
                                          std::span<const TensorStatistics> statistics);

}  // namespace dpuforge::quantizer
