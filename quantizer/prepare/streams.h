// Lets the gains of a transformer's running sum change on the way.
//
// The operands of a sum have its gains, so a chain of sums has one set of them from end to end. But
// in a trained transformer a few channels grow a hundredfold within two blocks. A depthwise layer
// that multiplies by 1 parts the chain, and equalization gives it the ratios as its weights.
#pragma once

#include <set>
#include <string>

#include "xir/graph.h"

namespace dpuforge::quantizer {

// The sums that read their running sum through such a layer.
using StreamCuts = std::set<std::string>;

// The sum that `sum` goes on with, if a normalisation reads that too; or null.
[[nodiscard]] xir::Op* RunningSumOf(const xir::Op& sum);

// Throws Error for an entry that does not fit the graph.
void CutStreams(xir::Graph& graph, const StreamCuts& cuts);

// Whether the op is such a layer.
[[nodiscard]] bool IsCut(const xir::Op& op);

}  // namespace dpuforge::quantizer
