// What the lanes of a session share. It does not change once they exist.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "op_registry/model/signature.h"
#include "runtime/cell_graph.h"
#include "runtime/host/host_runner.h"
#include "runtime/lease_queue.h"
#include "vision/head.h"

namespace dpuforge::runtime {

struct RunPlan {
  Signature signature;
  std::optional<vision::Head> head;  // If the model has a task.
  std::vector<CellGraph> levels;     // Of the head's grid, if its cells can be decoded one by one.
  // The outputs, then the `sizes` of those that have any, and then the int8 tensors of `levels`.
  std::vector<const xir::Op*> results;
  std::vector<DpuSubgraph> subgraphs;
  std::vector<std::vector<FusedOp>> host_ops;  // Of each subgraph, on the `host` backend.
  std::vector<FusedOp> cpu_ops;
  std::vector<std::vector<const xir::Op*>> custom_calls;  // The `ResultOps` of each.
  const xir::Op* op_without_kernel = nullptr;   // If there is one, only subgraphs can run.
  const kernels::KernelSet* kernels = nullptr;  // Null for the plain ones.
  // The first is the conversion of the inputs, and the last that of the outputs.
  std::vector<Stage> stages;
  std::unordered_map<const xir::Op*, int> stage_of;
  Tracer tracer;
  // With more frames than processors, each computes in its turn until it needs the DPU. Sharing a
  // processor, they would all get there late and at once. Null otherwise.
  std::unique_ptr<LeaseQueue> processors;
};

// All that is the same on every backend. The plan points into `graph`.
[[nodiscard]] RunPlan PlanRun(const xir::Graph& graph, bool plain_kernels, Tracer tracer);

// For an estimate, and not to be run. It has no stages, and calls no custom operator's code: each
// result of one stands alone in `custom_calls`.
[[nodiscard]] RunPlan OutlineRun(const xir::Graph& graph);

// Adds `host_ops`. The graph gives up the weights of which the kernels keep a packed copy.
void PlanHostOps(xir::Graph& graph, RunPlan& plan);

}  // namespace dpuforge::runtime
