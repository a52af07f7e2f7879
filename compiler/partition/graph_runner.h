// What AMD's GraphRunner needs of a model's CPU operators.
#pragma once

#include "xir/graph.h"

namespace dpuforge::compiler {

// On the ops that are added around one of the model's own.
inline constexpr std::string_view kForGraphRunnerAttr = "for_graph_runner";

[[nodiscard]] bool GraphRunnerHasKernel(const xir::Op& op);

// Puts float operators in forms that it has a kernel for, and computes rightly. No value changes.
void SuitGraphRunner(xir::Graph& graph);

// The types of the CPU operators of a partitioned graph at which it would end the process, sorted.
[[nodiscard]] xir::Strings LackedByGraphRunner(const xir::Graph& graph);

}  // namespace dpuforge::compiler
