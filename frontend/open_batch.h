// A first axis that a file leaves open may count samples, or the steps of a sequence.
#pragma once

#include <functional>

#include "xir/graph.h"

namespace dpuforge::frontend {

// Whether the graph for one row, run on each row, stands for the model. `several` imports it with
// `rows` rows, and `one` is its import with a single row.
[[nodiscard]] bool IsBatch(const xir::Graph& one, int rows,
                           const std::function<xir::Graph()>& several);

}  // namespace dpuforge::frontend
