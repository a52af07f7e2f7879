#pragma once

#include "xir/graph.h"

namespace dpuforge::quantizer {

// The DPU keeps no partial sums, so a window must fit its banks whole. A layer whose window does
// not fit the smallest DPU becomes a sum of layers over parts of its input channels, each of which
// is rounded. The result suits every size.
void SplitWideLayers(xir::Graph& graph);

}  // namespace dpuforge::quantizer
