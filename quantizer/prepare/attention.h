#pragma once

#include "xir/graph.h"

namespace dpuforge::quantizer {

// Gives an int8 form to the products of activations, the softmaxes between them, the normalisations
// and the transposes that have int8 on both sides. The others stay as they are.
void RewriteAttention(xir::Graph& graph);

}  // namespace dpuforge::quantizer
