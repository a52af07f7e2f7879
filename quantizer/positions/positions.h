// The position of each tensor by itself, with gains of 1.
#pragma once

#include <span>

#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// False if the model or the configuration says how the point is rounded.
[[nodiscard]] bool IsFreeToMove(const Model& model, const Point& point);

// Whether the weights are to be rounded one by one, as they are: another quantizer has put them on
// a grid that the DPU has, or the configuration says how.
[[nodiscard]] bool KeepsWeights(const Model& model, const Int8Layer& layer);

// Legal positions, or for another target than the DPU the ranges.
[[nodiscard]] QuantInfo PlainPositions(const Model& model,
                                       std::span<const TensorStatistics> statistics);

// Whether the model brings a scale that the DPU has for every tensor that would need data.
[[nodiscard]] bool HasEveryScale(const Model& model);

// From the scales that the model brings. Where it has none, one is made up, which is enough to see
// where the layers would run.
[[nodiscard]] QuantInfo PositionsWithoutData(const Model& model);

// A note on the model's own scales that are not the DPU's; empty if there are none.
[[nodiscard]] std::string ConvertedScales(const Model& model, const QuantInfo& info);

}  // namespace dpuforge::quantizer
