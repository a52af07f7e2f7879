#pragma once

#include "xir/graph.h"

namespace dpuforge::quantizer {

// A pool over a whole sequence can be longer than the DPU's largest kernel. The sequence is then
// folded into the rows of a map.
void FoldLongPools(xir::Graph& graph);

}  // namespace dpuforge::quantizer
