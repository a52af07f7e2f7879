#include "runtime/host/host_runner.h"

#include <cstring>

namespace dpuforge::runtime {
namespace {

class HostRunner final : public DpuRunner {
 public:
  HostRunner(const DpuSubgraph& subgraph, std::vector<Step> steps)
      : outputs_(OpsOf(subgraph.outputs)),
        executor_(std::move(steps), OpsOf(subgraph.inputs), outputs_) {}

  void Run(Inputs inputs, Outputs outputs) override {
    const Inputs results = executor_.Run(inputs);
    for (size_t i = 0; i < results.size(); ++i)
      std::memcpy(outputs[i], results[i], outputs_[i]->output().bytes());
  }

 private:
  std::vector<const xir::Op*> outputs_;
  Executor executor_;
};

}  // namespace

Step HostStep(const FusedOp& fused, ThreadPool& pool) {
  Step step = StepOf(*fused.op, fused.kernel, pool);
  if (fused.kernel) step.inputs = fused.inputs;
  return step;
}

std::unique_ptr<DpuRunner> MakeHostRunner(const DpuSubgraph& subgraph, std::span<const FusedOp> ops,
                                          ThreadPool& pool) {
  std::vector<Step> steps;
  steps.reserve(ops.size());
  for (const FusedOp& op : ops) steps.push_back(HostStep(op, pool));
  return std::make_unique<HostRunner>(subgraph, std::move(steps));
}

}  // namespace dpuforge::runtime
