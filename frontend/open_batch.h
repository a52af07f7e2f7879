// A first axis that a file leaves open may count samples, or the steps of a sequence.
#pragma once

#include <functional>

#include "xir/graph.h"

namespace dpuforge::frontend {

// Whether the graph for one row, run on each row, stands for the model. `several` imports it with
// `rows` rows, and `one` is its import with a single row.
[[nodiscard]] bool IsBatch(const xir::Graph& one, int rows,
                           const std::function<xir::Graph()>& several);

// Picks the extent of such an axis, from the one that the user gave or else from 0.
using PickRows = std::function<int(int given)>;

// The graph for one row if the axis is a batch, and otherwise the one for the given rows.
[[nodiscard]] xir::Graph ReadWithOpenBatch(const std::function<xir::Graph(const PickRows&)>& read);

// For any other open axis of an input.
[[noreturn]] void ThrowOpenSize(const std::string& input, size_t axis, std::string_view example);

}  // namespace dpuforge::frontend
