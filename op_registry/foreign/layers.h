// Gives a model from AMD's quantizers the layers that int8 forms expect. No value changes.
#pragma once

#include "xir/graph.h"

namespace dpuforge {

// Those quantizers round after a group of operators, such as a convolution and a flatten, and keep
// weights in their framework's layout. Afterwards each layer has a `fix` of its own.
void SuitInt8Forms(xir::Graph& graph);

}  // namespace dpuforge
