// Tells the user what stays on the CPU, why, and what would change that.
#pragma once

#include "compiler/report.h"
#include "dpu/target.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

// Conversions and reshapes do not count.
[[nodiscard]] bool Computes(const xir::Op& op);

// How the model could do without an op on the CPU. Empty if nothing is known.
[[nodiscard]] std::string_view RemedyFor(const xir::Op& op);

// Fills `cpu_ops` and `warnings`. `graph` has been through `LowerToIntegers`.
void ReportPlacements(const xir::Graph& graph, const dpu::Target& target, bool keeps_partition,
                      Report& report);

}  // namespace dpuforge::compiler
