// Lays tasks out as one stream of instructions.
#pragma once

#include <span>
#include <vector>

#include "compiler/codegen/task_graph.h"

namespace dpuforge::compiler {

// Runs the tasks on the cycle model: an engine that falls idle takes a task whose needs are met.
// That is what prefetches weights, and what overlaps CONV and MISC across layers and branches.
// Returns up to three orders in which they start, of which any may be the fastest. An engine takes
// either the earliest task or the one with the longest chain of work behind it, and the latter rule
// holds for no engine, for MISC alone or for all.
[[nodiscard]] std::vector<std::vector<int>> Interleavings(const TaskGraph& graph,
                                                          const dpu::Target& target);

struct Stream {
  dpu::Program program;
  std::vector<int> ops;  // For each instruction, the op that it works for.
};

// The tasks in some order, without the INITs that change nothing, and END. It has no tokens yet.
[[nodiscard]] Stream Linearize(const TaskGraph& graph, std::span<const int> order);

}  // namespace dpuforge::compiler
