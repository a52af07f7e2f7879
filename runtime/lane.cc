#include "runtime/lane.h"

#include <utility>

#include "runtime/custom_step.h"

namespace dpuforge::runtime {
namespace {

constexpr int kNoStage = -1;

}  // namespace

Lane::Lane(const RunPlan& plan, int index, int threads, RunnerMaker make_runner)
    : plan_(plan), pool_(threads), span_{kNoStage, index, {}, {}, {}} {
  for (const DpuSubgraph& subgraph : plan.subgraphs) {
    runners_.push_back(WithContext(fmt::format("subgraph '{}'", subgraph.name),
                                   [&] { return make_runner(runners_.size(), pool_); }));
  }
  if (plan.op_without_kernel != nullptr) return;
  const Signature& signature = plan.signature;
  const Executor& executor = executor_.emplace(
      MakeSteps(), OpsOf(signature.inputs), plan.results,
      [this](FunctionRef<void()> job, FunctionRef<void()> others) { RunTogether(job, others); });
  if (executor.overlaps()) pair_.emplace(2);
  for (const Port& port : signature.inputs)
    feeds_.emplace_back(port, executor.input_home(feeds_.size()));
  for (const Port& port : signature.outputs) drains_.emplace_back(port);
  tensors_.resize(feeds_.size());
  for (const CellGraph& level : plan.levels) decoders_.emplace_back(level, plan.results, pool_);
  if (!decoders_.empty()) steps_without_grid_ = executor.StepsWithout(plan.levels[0].output);
}

std::vector<Step> Lane::MakeSteps() {
  std::vector<Step> steps;
  for (size_t i = 0; i < runners_.size(); ++i) {
    // As steps of the whole model, the host's ops share one arena and their results need no copy. A
    // trace shows each subgraph in one piece instead.
    if (!plan_.host_ops.empty() && !plan_.tracer) {
      for (const FusedOp& op : plan_.host_ops[i]) steps.push_back(HostStep(op, pool_));
      continue;
    }
    const DpuSubgraph& subgraph = plan_.subgraphs[i];
    steps.push_back({OpsOf(subgraph.inputs), OpsOf(subgraph.outputs),
                     [this, i](Inputs in, Outputs out) { RunJob(i, in, out); },
                     runners_[i]->homes(), plan_.host_ops.empty()});
  }
  for (const FusedOp& op : plan_.cpu_ops) steps.push_back(Timed(HostStep(op, pool_), *op.op));
  for (const std::vector<const xir::Op*>& results : plan_.custom_calls) {
    const Step step = CustomStep(results);
    steps.push_back(Timed(step, *step.outputs[0]));
  }
  return steps;
}

Step Lane::Timed(Step step, const xir::Op& op) {
  if (!plan_.tracer || !step.run) return step;
  step.run = [this, stage = plan_.stage_of.at(&op), run = std::move(step.run)](Inputs in,
                                                                               Outputs out) {
    Enter(stage);
    run(in, out);
  };
  return step;
}

void Lane::RunJob(size_t subgraph, Inputs inputs, Outputs outputs) {
  const std::vector<const xir::Op*>& ops = plan_.subgraphs[subgraph].ops;
  const int stage = plan_.tracer && !ops.empty() ? plan_.stage_of.at(ops[0]) : kNoStage;
  DpuRunner& runner = *runners_[subgraph];
  if (job_span_) {  // The other thread has the processor and the open span.
    runner.Run(inputs, outputs);
    job_span_ = {stage, job_span_->lane, job_span_->begin, Clock::now(), runner.last_job(), true};
    return;
  }
  Enter(stage);
  processor_.reset();
  runner.Run(inputs, outputs);
  TakeProcessor();
  span_.job = runner.last_job();
}

// This thread is awake, so it starts the job, and then sleeps.
void Lane::RunTogether(FunctionRef<void()> job, FunctionRef<void()> others) {
  if (!pair_) throw InternalError("a lane has no thread for the steps beside a job");
  ThreadPool& pair = *pair_;
  Enter(kNoStage);
  job_span_ = {kNoStage, span_.lane, Clock::now(), {}, {}};
  pair.ParallelFor(2, [&](int index) {
    if (index == 0) return job();
    others();
    Enter(kNoStage);
    processor_.reset();
  });
  TakeProcessor();
  if (const std::optional<Span> span = std::exchange(job_span_, std::nullopt);
      span && span->stage != kNoStage)
    plan_.tracer(*span);
}

void Lane::Enter(int stage) {
  if (!plan_.tracer || stage == span_.stage) return;
  span_.end = Clock::now();
  if (span_.stage != kNoStage) plan_.tracer(span_);
  span_ = {stage, span_.lane, span_.end, {}, {}};
}

void Lane::TakeProcessor() {
  if (plan_.processors != nullptr) processor_.emplace(*plan_.processors);
}

void Lane::WithProcessor(FunctionRef<void()> work) {
  TakeProcessor();
  try {
    work();
    Enter(kNoStage);
  } catch (...) {
    processor_.reset();
    throw;
  }
  processor_.reset();
}

void Lane::Run(std::span<const ArrayView> inputs, int sample, std::span<Array> outputs,
               const Observer& observer) {
  WithProcessor([&] { Compute(inputs, sample, outputs, observer, std::nullopt); });
}

Clock::time_point Lane::RunPassing(std::span<const ArrayView> inputs, std::span<Array> outputs,
                                   float confidence, vision::CellRows& rows) {
  Clock::time_point computed;
  WithProcessor([&] {
    const Inputs results = Compute(inputs, 0, outputs, {}, plan_.levels[0].output);
    computed = Clock::now();
    for (CellDecoder& decoder : decoders_) decoder.AddPassing(results, confidence, rows);
  });
  return computed;
}

Inputs Lane::Compute(std::span<const ArrayView> inputs, int sample, std::span<Array> outputs,
                     const Observer& observer, std::optional<size_t> skipped) {
  span_.stage = kNoStage;  // A run that failed has left its spans open.
  job_span_.reset();
  Enter(0);
  for (size_t i = 0; i < feeds_.size(); ++i)
    tensors_[i] = feeds_[i].Prepare(inputs[i], sample, pool_);
  if (!executor_) throw InternalError("a model that lacks a kernel was run");
  const Inputs results =
      executor_->Run(tensors_, observer, skipped ? &steps_without_grid_ : nullptr);
  Enter(static_cast<int>(plan_.stages.size()) - 1);
  for (size_t i = 0, sizes = drains_.size(); i < drains_.size(); ++i) {
    if (i != skipped) drains_[i].Store(results[i], sample, outputs[i]);
    const Port& port = plan_.signature.outputs[i];
    if (port.sizes != nullptr && outputs[i].shape == port.shape) Trim(results[sizes], outputs[i]);
    if (port.sizes != nullptr) ++sizes;
  }
  return results;
}

}  // namespace dpuforge::runtime
