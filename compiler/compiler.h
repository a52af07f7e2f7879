// Compiles a quantized graph for one DPU.
#pragma once

#include "compiler/report.h"
#include "dpu/target.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

struct Options {
  // The naive plan with no overlap between the engines: slow, and as simple as code can be.
  bool serial = false;
};

struct Result {
  xir::Graph graph;
  Report report;
};

// What the DPU cannot run goes to the CPU, with its reason in the report. Every program has passed
// the token and race check. Throws Error if the graph is not a quantized one.
[[nodiscard]] Result Compile(xir::Graph graph, const dpu::Target& target,
                             const Options& options = {});

}  // namespace dpuforge::compiler
