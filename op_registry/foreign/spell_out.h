// Brings an xmodel from AMD's quantizers into the operators and forms that ours have.
#pragma once

#include "xir/graph.h"

namespace dpuforge {

// Whether another tool wrote it, and no compiler has been over it.
[[nodiscard]] bool IsForeignSource(const xir::Graph& graph);

// Gives reshapes and resizes their stored sizes as attributes, and removes the ops that computed
// those. Such ops mix types freely, and are never run. The graph must have our signature.
void DropSizeArguments(xir::Graph& graph);

// The same, and replaces each op that is defined by others with those.
void SpellOut(xir::Graph& graph);

}  // namespace dpuforge
