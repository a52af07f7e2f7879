// A setting takes effect or is refused.
#pragma once

#include "quantizer/prepare/model.h"

namespace dpuforge::quantizer {

// Throws Error if a setting of the model's configuration would change nothing. It is for a new
// calibration: a stored one opens with whatever it was made with.
void RequireEffect(const xir::Graph& float_graph, const Model& model);

}  // namespace dpuforge::quantizer
