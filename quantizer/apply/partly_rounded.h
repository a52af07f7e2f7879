// A float model in which only some tensors are rounded, to see what those cost.
#pragma once

#include <span>

#include "quantizer/apply/quantize.h"

namespace dpuforge::quantizer {

// The excerpt of the model's inputs and `results`. The `points`, and the parameters that lead to
// them, are rounded as in `quantized`, which was made with the legal positions of `info`.
// Without it, parameters and curves stay exact.
[[nodiscard]] xir::Graph PartlyRounded(const Model& model, const QuantInfo& info,
                                       const Quantized* quantized, std::span<const Point> points,
                                       const Ops& results);

}  // namespace dpuforge::quantizer
