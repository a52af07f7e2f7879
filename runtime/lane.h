// All that one frame in flight needs for itself.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "op_registry/model/compiled_model.h"
#include "runtime/boundary.h"
#include "runtime/dpu_runner.h"
#include "runtime/host/host_runner.h"
#include "runtime/lease_queue.h"

namespace dpuforge::runtime {

// What the lanes of a session share. It does not change once they exist.
struct RunPlan {
  Signature signature;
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

// Each lane has its own plain kernels, so such a kernel may keep state between calls.
class Lane {
 public:
  using RunnerMaker = FunctionRef<std::unique_ptr<DpuRunner>(size_t subgraph, ThreadPool&)>;

  Lane(const RunPlan& plan, int index, int threads, RunnerMaker make_runner);

  // Computes one sample of `inputs` into its place in `outputs`.
  void Run(std::span<const ArrayView> inputs, int sample, std::span<Array> outputs,
           const Observer& observer);

  [[nodiscard]] ThreadPool& pool() { return pool_; }
  [[nodiscard]] DpuRunner& runner(size_t subgraph) { return *runners_[subgraph]; }

 private:
  [[nodiscard]] std::vector<Step> MakeSteps();
  [[nodiscard]] Step Timed(Step step, const xir::Op& op, const DpuRunner* runner);
  void TakeProcessor();
  void Compute(std::span<const ArrayView> inputs, int sample, std::span<Array> outputs,
               const Observer& observer);
  // Ends the current span, unless it is of the same stage.
  void Enter(int stage);

  const RunPlan& plan_;
  ThreadPool pool_;
  std::vector<std::unique_ptr<DpuRunner>> runners_;
  std::optional<Executor> executor_;
  std::vector<InputFeed> feeds_;
  std::vector<OutputDrain> drains_;
  std::vector<const void*> tensors_;
  Span span_;
  std::optional<LeaseQueue::Lease> processor_;
};

}  // namespace dpuforge::runtime
