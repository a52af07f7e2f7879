// The float ops after the last layers, such as a softmax or the decoding of boxes.
#pragma once

#include <vector>

#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/statistics/excerpt.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

// What those ops read. Empty if they only move values.
[[nodiscard]] Ops TailInputs(const Model& model);

// Gives each result that only they read the position with the least measured error at the outputs.
// The samples hold the `TailInputs`.
void ChooseTailPositions(const Model& model, const std::vector<const Sample*>& samples, int threads,
                         QuantInfo& info);

}  // namespace dpuforge::quantizer
