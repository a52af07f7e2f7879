#include "runtime/session.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "op_registry/integer_forms.h"
#include "op_registry/registry.h"
#include "runtime/host/host_runner.h"
#include "runtime/sim/sim_runner.h"

namespace dpuforge {
namespace {

SessionOptions Checked(const SessionOptions& options) {
  const std::vector<std::string> backends = {"host", "sim"};
  if (std::ranges::count(backends, options.backend) > 0) return options;
  throw UsageError("unknown backend '{}'{}; the backends are {}", options.backend,
                   Suggestion(options.backend, backends), Join(backends, " and "));
}

}  // namespace

Session::Session(const std::string& path, const SessionOptions& options)
    : pool_(Checked(options).threads) {
  graph_ = LoadModel(path);
  WithContext(path, [&] { Prepare(options); });
}

Session::Session(xir::Graph graph, const SessionOptions& options)
    : graph_(std::move(graph)), pool_(Checked(options).threads) {
  Verify(graph_);
  Prepare(options);
}

void Session::Prepare(const SessionOptions& options) {
  const auto kernels =
      options.plain_kernels ? runtime::Kernels::kPlain : runtime::Kernels::kFastest;
  if (!IsCompiled(graph_)) LowerToIntegers(graph_);
  if (options.backend == "host") RecoverConstants(graph_);
  signature_ = SignatureOf(graph_);
  subgraphs_ = DpuSubgraphsOf(graph_);
  for (const Port& port : signature_.inputs) feeds_.emplace_back(port);

  std::vector<runtime::Step> steps;
  std::unordered_set<const xir::Op*> on_dpu;
  for (const DpuSubgraph& subgraph : subgraphs_) {
    runners_.push_back(WithContext(fmt::format("subgraph '{}'", subgraph.name), [&] {
      return options.backend == "sim" ? runtime::MakeSimRunner(subgraph)
                                      : runtime::MakeHostRunner(subgraph, kernels, pool_);
    }));
    steps.push_back({runtime::OpsOf(subgraph.inputs), runtime::OpsOf(subgraph.outputs),
                     [runner = runners_.back().get()](runtime::Inputs in, runtime::Outputs out) {
                       runner->Run(in, out);
                     }});
    on_dpu.insert(subgraph.ops.begin(), subgraph.ops.end());
  }
  for (const xir::Op& op : graph_) {
    if (IsInput(op) || on_dpu.contains(&op)) continue;
    if (FindOpDef(op.type()) == nullptr) {
      op_without_kernel_ = &op;
      return;
    }
    steps.push_back(runtime::HostStep(op, kernels, pool_));
  }
  executor_ = std::make_unique<runtime::Executor>(
      std::move(steps), runtime::OpsOf(signature_.inputs), runtime::OpsOf(signature_.outputs));
}

void Session::CheckRunnable() const {
  if (op_without_kernel_ == nullptr) return;
  throw Error(
      "{}: there is no kernel for this custom operator, so the model cannot run whole; "
      "Session.run_subgraph still runs its DPU subgraphs",
      Where(*op_without_kernel_));
}

std::vector<Array> Session::Run(std::span<const ArrayView> inputs,
                                const runtime::Observer& observer) {
  CheckRunnable();
  const int samples = runtime::CountSamples(signature_.inputs, inputs);
  std::vector<Array> outputs;
  outputs.reserve(signature_.outputs.size());
  for (const Port& port : signature_.outputs) outputs.push_back(runtime::MakeOutput(port, samples));

  const std::scoped_lock lock(mutex_);
  std::vector<const void*> tensors(inputs.size());
  for (int sample = 0; sample < samples; ++sample) {
    for (size_t i = 0; i < inputs.size(); ++i) tensors[i] = feeds_[i].Prepare(inputs[i], sample);
    const runtime::Inputs results = executor_->Run(tensors, observer);
    for (size_t i = 0; i < outputs.size(); ++i)
      runtime::StoreOutput(signature_.outputs[i], results[i], sample, outputs[i]);
  }
  return outputs;
}

std::map<std::string, Array> Session::RunSubgraph(const std::string& name,
                                                  const std::map<std::string, ArrayView>& inputs) {
  const auto subgraph = std::ranges::find(subgraphs_, name, &DpuSubgraph::name);
  if (subgraph == subgraphs_.end()) {
    std::vector<std::string> names;
    names.reserve(subgraphs_.size());
    for (const DpuSubgraph& known : subgraphs_) names.push_back(known.name);
    throw Error("there is no DPU subgraph '{}'; the model has {}", name,
                names.empty() ? "none" : Join(names, ", "));
  }
  std::vector<const void*> tensors;
  for (const DpuPort& port : subgraph->inputs) {
    const xir::Tensor& tensor = port.op->output();
    const auto given = inputs.find(tensor.name);
    if (given == inputs.end() || given->second.shape != tensor.shape ||
        NumpyName(given->second.type) != "int8") {
      throw Error("subgraph '{}' needs the input '{}' as int8 of shape {}", name, tensor.name,
                  ListText(tensor.shape));
    }
    tensors.push_back(given->second.data);
  }
  if (inputs.size() > tensors.size())
    throw Error("subgraph '{}' takes {} inputs, but {} were given", name, tensors.size(),
                inputs.size());
  std::map<std::string, Array> outputs;
  std::vector<void*> results;
  for (const DpuPort& port : subgraph->outputs) {
    const auto [entry, is_new] =
        outputs.try_emplace(port.op->output().name, port.op->shape(), xir::kInt8);
    if (!is_new) throw Error("subgraph '{}' has two outputs named '{}'", name, entry->first);
    results.push_back(entry->second.data.data());
  }
  const std::scoped_lock lock(mutex_);
  runners_[subgraph - subgraphs_.begin()]->Run(tensors, results);
  return outputs;
}

}  // namespace dpuforge
