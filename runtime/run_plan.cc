#include "runtime/run_plan.h"

#include <unordered_set>

#include "op_registry/custom/custom_ops.h"
#include "op_registry/registry.h"
#include "runtime/custom_step.h"

namespace dpuforge::runtime {
namespace {

void PlanResults(const xir::Graph& graph, RunPlan& plan) {
  plan.signature = SignatureOf(graph);
  plan.subgraphs = DpuSubgraphsOf(graph);
  const std::vector<Port>& outputs = plan.signature.outputs;
  plan.results = OpsOf(outputs);
  for (const Port& port : outputs) {
    if (port.sizes != nullptr) plan.results.push_back(port.sizes);
  }
  const vision::Task task = vision::TaskOf(graph);
  if (task.kind.empty()) return;
  if (const std::optional<vision::Grid> grid = plan.head.emplace(task, plan.signature).grid())
    plan.levels = TraceCells(outputs[grid->output], *grid);
  std::ranges::copy(Int8Sources(plan.levels), std::back_inserter(plan.results));
}

void PlanCpuOps(const xir::Graph& graph, bool is_outline, RunPlan& plan) {
  std::vector<const xir::Op*> ops;
  std::unordered_set<const xir::Op*> planned;
  for (const DpuSubgraph& subgraph : plan.subgraphs)
    planned.insert(subgraph.ops.begin(), subgraph.ops.end());
  for (const xir::Op& op : graph) {
    if (IsInput(op) || planned.contains(&op)) continue;
    if (!IsCustom(op)) {
      ops.push_back(&op);
    } else if (is_outline) {
      plan.custom_calls.push_back({&op});
    } else if (HasCustomKernel(op)) {
      const auto& results = plan.custom_calls.emplace_back(
          WithContext(Where(op), [&] { return ResultOps(graph, op); }));
      planned.insert(results.begin(), results.end());
    } else {
      plan.op_without_kernel = &op;
      return;
    }
  }
  plan.cpu_ops = FuseOps(ops, plan.results, plan.kernels);
}

// One for each subgraph, in the order of their first ops. Ops that are in none share one.
void PlanStages(const xir::Graph& graph, RunPlan& plan) {
  std::unordered_map<const xir::Op*, const xir::Subgraph*> owners;
  for (size_t i = 0; graph.root && i < graph.root->children.size(); ++i) {
    const xir::Subgraph& child = graph.root->children[i];
    for (const std::string& name : child.AllOpNames()) owners[graph.Find(name)] = &child;
  }
  std::unordered_map<const xir::Subgraph*, int> numbers;
  plan.stages = {{"inputs"}};
  for (const xir::Op& op : graph) {
    if (IsInput(op)) continue;
    const xir::Subgraph* owner = owners[&op];
    const auto [entry, is_new] = numbers.try_emplace(owner, plan.stages.size());
    if (is_new) plan.stages.push_back({owner != nullptr ? owner->name : "operators"});
    plan.stage_of[&op] = entry->second;
  }
  for (const DpuSubgraph& subgraph : plan.subgraphs) {
    for (const xir::Op* op : subgraph.ops) plan.stages[plan.stage_of[op]].on_dpu = true;
  }
  plan.stages.push_back({"outputs"});
}

}  // namespace

RunPlan PlanRun(const xir::Graph& graph, bool plain_kernels, Tracer tracer) {
  RunPlan plan;
  plan.tracer = std::move(tracer);
  plan.kernels = plain_kernels ? nullptr : kernels::ChosenSet();
  PlanResults(graph, plan);
  PlanCpuOps(graph, /*is_outline=*/false, plan);
  PlanStages(graph, plan);
  return plan;
}

RunPlan OutlineRun(const xir::Graph& graph) {
  RunPlan plan;
  plan.kernels = *kernels::AvailableSets();  // Every set fuses the same ops.
  PlanResults(graph, plan);
  PlanCpuOps(graph, /*is_outline=*/true, plan);
  return plan;
}

void PlanHostOps(xir::Graph& graph, RunPlan& plan) {
  RecoverConstants(graph);
  const auto release = [&](const xir::Op& weights) {
    graph.Find(weights.name())->attrs().Set("data", xir::Bytes());
  };
  for (const DpuSubgraph& subgraph : plan.subgraphs) {
    plan.host_ops.push_back(WithContext(fmt::format("subgraph '{}'", subgraph.name), [&] {
      return FuseOps(subgraph.ops, OpsOf(subgraph.outputs), plan.kernels, release);
    }));
  }
}

}  // namespace dpuforge::runtime
