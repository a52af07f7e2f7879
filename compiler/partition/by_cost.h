// Changes to the partition that shorten the estimated frame. Both devices compute the same bytes,
// so neither changes a value. They come before any code, and judge the DPU by rough bounds.
#pragma once

#include "compiler/partition/partition.h"
#include "runtime/board_costs.h"

namespace dpuforge::compiler {

// Marks the int8 ops that the CPU finishes sooner than their crossings and their job would. A layer
// with weights stays on the DPU with all that is joined to it, since a program for AMD's runtime
// counts on its subgraph. So does every op of a model that has no such layer.
void KeepOnCpuWhatIsQuickerThere(xir::Graph& graph, const dpu::Target& target,
                                 const runtime::BoardCosts& costs);

// Cuts a DPU stage in two where the CPU can then work on the first half's results during the
// second. The last one is never cut, so a model with one DPU subgraph keeps it.
[[nodiscard]] Stages SplitToOverlap(const xir::Graph& graph, const Stages& stages,
                                    const dpu::Target& target, const runtime::BoardCosts& costs);

}  // namespace dpuforge::compiler
