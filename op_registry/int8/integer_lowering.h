// A quantized xmodel is a float graph with `fix` ops. The runtime and the compiler both turn it
// into `-fix` ops here, whatever the target, so they compute the same bytes by construction.
#pragma once

#include "xir/graph.h"

namespace dpuforge {

// Replaces every layer that lies between `fix` ops by its `-fix` op, and the remaining `fix` ops by
// `float2fix` and `fix2float`. A layer whose positions no DPU can apply stays float.
void LowerToIntegers(xir::Graph& graph);

}  // namespace dpuforge
