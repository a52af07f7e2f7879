// Compiles a quantized graph, or a compiled one again, for one DPU.
#pragma once

#include "compiler/report.h"
#include "dpu/target.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

struct Options {
  // The naive plan with no overlap between the engines: slow, and as simple as code can be.
  bool serial = false;
  std::string dump = {};     // The stage to print: "layers", "segments", "banks" or "tasks".
  FrameSettings frame = {};  // Its costs also decide the partition.
};

// Throws UsageError for an unknown stage.
void CheckOptions(const Options& options);

struct Result {
  xir::Graph graph;
  Report report;
};

// What the DPU cannot run goes to the CPU, with its reason in the report. Every program has passed
// the token and race check. Throws Error for a float graph.
//
// A compiled graph keeps its partition and the names of its subgraphs and boundary tensors, unless
// the target lacks something that its DPU subgraphs use. It is then partitioned anew.
[[nodiscard]] Result Compile(xir::Graph graph, const dpu::Target& target,
                             const Options& options = {});

}  // namespace dpuforge::compiler
