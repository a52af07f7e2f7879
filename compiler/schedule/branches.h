// Another order for the layers of a graph that branches.
#pragma once

#include <span>
#include <vector>

#include "compiler/schedule/dataflow.h"

namespace dpuforge::compiler {

// The nodes' indices. Only neighbours can share a segment, so the layers that read one map come
// together while it is on chip, and the shortest branch goes first. An op's layers stay together.
[[nodiscard]] std::vector<int> ShortBranchesFirst(std::span<const Node> nodes);

}  // namespace dpuforge::compiler
