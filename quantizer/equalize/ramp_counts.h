// Chooses how many ramps each curve gets.
#pragma once

#include <span>

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// Fits the ramps for the gains and positions of `info`. A layer gets a further ramp if that lowers
// the estimated error at the outputs by enough for the time that it costs.
void ChooseRamps(const Model& model, std::span<const TensorStatistics> statistics, int threads,
                 QuantInfo& info);

}  // namespace dpuforge::quantizer
