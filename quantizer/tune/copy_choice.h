// Measures at which depth a network is hurt by rounding, and so which tensors get copies.
#pragma once

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

// For a model that has no copies yet.
[[nodiscard]] Copies ChooseCopies(const Model& model, const Observations& seen, int threads);

}  // namespace dpuforge::quantizer
