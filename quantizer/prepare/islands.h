#pragma once

#include "xir/graph.h"

namespace dpuforge::quantizer {

// Keeps in float each group of layers between two steps on the CPU that is no more work for the CPU
// than handing its tensors to the DPU and back.
void KeepSmallIslandsFloat(xir::Graph& graph);

}  // namespace dpuforge::quantizer
