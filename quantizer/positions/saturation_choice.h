#pragma once

#include <span>

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// The tensors that the model's own grids cut short by much. Made-up inputs drive many layers past
// their grids, so `only_results` leaves those alone that stay on the DPU.
[[nodiscard]] Saturations ChooseSaturations(const Model& model,
                                            std::span<const TensorStatistics> statistics,
                                            bool only_results);

}  // namespace dpuforge::quantizer
