// All that one frame in flight needs for itself.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "runtime/boundary.h"
#include "runtime/cell_decoder.h"
#include "runtime/run_plan.h"

namespace dpuforge::runtime {

// Each lane has its own plain kernels, so such a kernel may keep state between calls.
class Lane {
 public:
  using RunnerMaker = FunctionRef<std::unique_ptr<DpuRunner>(size_t subgraph, ThreadPool&)>;

  Lane(const RunPlan& plan, int index, int threads, RunnerMaker make_runner);

  // Computes one sample of `inputs` into its place in `outputs`.
  void Run(std::span<const ArrayView> inputs, int sample, std::span<Array> outputs,
           const Observer& observer);

  // The same for a plan that has `levels`, and one sample. The grid's output is left alone. In its
  // place come the cells that could reach the confidence. Returns when their decoding began.
  Clock::time_point RunPassing(std::span<const ArrayView> inputs, std::span<Array> outputs,
                               float confidence, vision::CellRows& rows);

  [[nodiscard]] ThreadPool& pool() { return pool_; }
  [[nodiscard]] DpuRunner& runner(size_t subgraph) { return *runners_[subgraph]; }

 private:
  [[nodiscard]] std::vector<Step> MakeSteps();
  [[nodiscard]] Step Timed(Step step, const xir::Op& op);
  void RunJob(size_t subgraph, Inputs inputs, Outputs outputs);
  void RunTogether(FunctionRef<void()> job, FunctionRef<void()> others);
  void TakeProcessor();
  void WithProcessor(FunctionRef<void()> work);
  // Returns the plan's `results`, and leaves the last span open.
  Inputs Compute(std::span<const ArrayView> inputs, int sample, std::span<Array> outputs,
                 const Observer& observer, std::optional<size_t> skipped);
  // Ends the current span, unless it is of the same stage.
  void Enter(int stage);

  const RunPlan& plan_;
  ThreadPool pool_;
  std::vector<std::unique_ptr<DpuRunner>> runners_;
  std::optional<Executor> executor_;
  std::vector<InputFeed> feeds_;
  std::vector<OutputDrain> drains_;
  std::vector<const void*> tensors_;
  std::vector<CellDecoder> decoders_;
  std::vector<bool> steps_without_grid_;
  Span span_;
  std::optional<LeaseQueue::Lease> processor_;
  std::optional<ThreadPool> pair_;  // If steps run beside a job: this thread, and one for them.
  std::optional<Span> job_span_;    // While they do.
};

}  // namespace dpuforge::runtime
