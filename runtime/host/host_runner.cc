#include "runtime/host/host_runner.h"

#include <cstring>

#include "base/error.h"
#include "op_registry/registry.h"
#include "runtime/host/fast_kernels.h"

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

Step HostStep(const xir::Op& op, Kernels kernels, ThreadPool& pool) {
  if (kernels == Kernels::kPlain) return StepOf(op, {}, pool);
  return StepOf(op, WithContext(Where(op), [&] { return FastKernel(op); }), pool);
}

std::unique_ptr<DpuRunner> MakeHostRunner(const DpuSubgraph& subgraph, Kernels kernels,
                                          ThreadPool& pool) {
  std::vector<Step> steps;
  steps.reserve(subgraph.ops.size());
  for (const xir::Op* op : subgraph.ops) steps.push_back(HostStep(*op, kernels, pool));
  return std::make_unique<HostRunner>(subgraph, std::move(steps));
}

}  // namespace dpuforge::runtime
