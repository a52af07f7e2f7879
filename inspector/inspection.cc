#include "inspector/inspection.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/topological_order.h"
#include "compiler/compiler.h"
#include "compiler/estimate/attribution.h"
#include "compiler/partition/partition.h"
#include "compiler/placement.h"
#include "dpu/timeline.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"
#include "quantizer/apply/quantize.h"

namespace dpuforge::inspector {
namespace {

using OpSet = std::unordered_set<const xir::Op*>;
using LayerIndices = std::unordered_map<const xir::Op*, int>;

constexpr double kTimelineResolution = 20000;  // Parts of the whole time that are told apart.

struct Group {
  const xir::Subgraph* subgraph;  // Null for the ops that are in none.
  std::vector<const xir::Op*> ops;
};

std::span<const xir::Subgraph> ChildrenOf(const xir::Graph& graph) {
  if (!graph.root || !IsCompiled(graph)) return {};
  return graph.root->children;
}

std::vector<Group> GroupsInRunningOrder(const xir::Graph& graph) {
  std::vector<Group> groups;
  std::unordered_map<const xir::Op*, size_t> group_of;
  for (const xir::Subgraph& child : ChildrenOf(graph)) {
    for (const std::string& name : child.AllOpNames()) group_of[graph.Find(name)] = groups.size();
    groups.push_back({&child, {}});
  }
  groups.push_back({nullptr, {}});
  std::vector<std::vector<size_t>> needs(groups.size());
  for (const xir::Op& op : graph) {
    const size_t own = group_of.try_emplace(&op, groups.size() - 1).first->second;
    groups[own].ops.push_back(&op);
    for (const xir::Op* producer : op.producers()) {
      if (group_of[producer] != own) needs[own].push_back(group_of[producer]);
    }
  }
  std::vector<Group> ordered;
  for (const size_t i : TopologicalOrder(needs)) {
    if (!groups[i].ops.empty()) ordered.push_back(std::move(groups[i]));
  }
  return ordered;
}

// The ops in `working` are layers even if they only move data.
Inspection ListLayers(const xir::Graph& graph, const OpSet& working, LayerIndices& indices) {
  Inspection result = {graph.name};
  const Signature signature = SignatureOf(graph);
  std::unordered_map<const xir::Op*, std::vector<int>> makers;  // The layers behind each tensor.
  for (const Port& port : signature.inputs) {
    makers[port.op] = {indices[port.op] = static_cast<int>(result.layers.size())};
    result.layers.push_back({port.op->name(), "input", "USER", port.op->shape()});
  }
  for (const auto& [subgraph, ops] : GroupsInRunningOrder(graph)) {
    const std::string device =
        subgraph != nullptr ? subgraph->attrs.Get<std::string>("device", "") : "";
    const bool listed = !device.empty() && device != "USER";
    if (listed) result.subgraphs.push_back({subgraph->name, device});
    for (const xir::Op* op : ops) {
      if (IsInput(*op)) continue;
      std::vector<int>& inputs = makers[op];
      for (const xir::Op* producer : op->producers()) {
        for (const int input : makers[producer]) {
          if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
        }
      }
      if ((!compiler::Computes(*op) || op->type() == "fix") && !working.contains(op)) continue;
      result.layers.push_back(
          {.name = op->name(),
           .type = op->type(),
           .device = device,
           .shape = op->shape(),
           .subgraph = listed ? static_cast<int>(result.subgraphs.size()) - 1 : -1,
           .inputs = inputs,
           .module = op->attr<std::string>(kModuleAttr, ""),
           .source = op->attr<std::string>(kSourceAttr, "")});
      inputs = {indices[op] = static_cast<int>(result.layers.size()) - 1};
    }
  }
  for (const Port& port : signature.outputs)
    result.layers.push_back({port.name, "output", "USER", port.op->shape(), -1, makers[port.op]});
  return result;
}

// A DPU subgraph's instructions, each with the op that it works for.
struct Code {
  dpu::Program program;
  std::vector<const xir::Op*> owners;
};

// What a crossing or a constant costs goes to the layer before it, or else the one after.
Code ReadCode(const xir::Graph& graph, const DpuSubgraph& subgraph) {
  const auto node = std::ranges::find(ChildrenOf(graph), subgraph.name, &xir::Subgraph::name);
  Code code = {subgraph.Decode(), {}};
  if (subgraph.ops.empty()) throw Error("it has no operators");
  for (const int index : compiler::AttributeInstructions(subgraph, node->attrs, code.program))
    code.owners.push_back(subgraph.ops[index]);
  const auto works = [](const xir::Op* op) {
    return !compiler::IsCrossing(*op) && !IsConstant(*op) && !IsInput(*op);
  };
  const auto first = std::ranges::find_if(code.owners, works);
  if (first == code.owners.end()) return code;
  for (const xir::Op* latest = *first; const xir::Op*& owner : code.owners)
    owner = latest = works(owner) ? owner : latest;
  return code;
}

void AddCosts(const DpuSubgraph& dpu, const Code& code, const LayerIndices& indices,
              Inspection& result) {
  const auto subgraph = std::ranges::find(result.subgraphs, dpu.name, &Subgraph::name);
  if (subgraph == result.subgraphs.end()) throw InternalError("a DPU subgraph is not listed");
  const double offset = subgraph->start = result.usage.cycles;
  const std::vector<dpu::Operation> operations = dpu::Resolve(code.program, dpu.target);
  const std::vector<dpu::Usage> usages = dpu::EstimateInstructions(code.program, dpu.target);
  dpu::Timeline timeline;
  for (size_t i = 0; i < usages.size(); ++i) {
    const int layer = indices.at(code.owners[i]);
    result.layers[layer].usage += usages[i];
    subgraph->usage += usages[i];
    const auto [start, end] =
        timeline.Run(code.program, i, dpu::BusyCycles(operations[i], dpu.target));
    if (end > start)
      result.timeline[dpu::EngineIndex(code.program[i].engine())].push_back(
          {offset + start, offset + end, layer});
  }
  result.usage += subgraph->usage;
}

std::vector<Span> Merged(const std::vector<Span>& spans, double least_pause) {
  std::vector<Span> merged;
  for (const Span& span : spans) {
    if (merged.empty() || merged.back().layer != span.layer ||
        span.start - merged.back().end > least_pause) {
      merged.push_back(span);
    } else {
      merged.back().end = span.end;
    }
  }
  return merged;
}

Inspection Describe(const xir::Graph& graph,
                    const std::vector<compiler::CpuPlacement>& placements) {
  const auto where = [](const DpuSubgraph& dpu) { return fmt::format("subgraph '{}'", dpu.name); };
  const std::vector<DpuSubgraph> subgraphs = DpuSubgraphsOf(graph);
  std::vector<Code> codes;
  OpSet working;
  for (const DpuSubgraph& dpu : subgraphs) {
    codes.push_back(WithContext(where(dpu), [&] { return ReadCode(graph, dpu); }));
    working.insert(codes.back().owners.begin(), codes.back().owners.end());
  }
  LayerIndices indices;
  Inspection result = ListLayers(graph, working, indices);
  for (size_t i = 0; i < codes.size(); ++i)
    WithContext(where(subgraphs[i]), [&] { AddCosts(subgraphs[i], codes[i], indices, result); });
  for (std::vector<Span>& spans : result.timeline)
    spans = Merged(spans, result.usage.cycles / kTimelineResolution);

  std::unordered_map<std::string, const compiler::CpuPlacement*> by_name;
  for (const compiler::CpuPlacement& placement : placements) by_name[placement.name] = &placement;
  for (InspectedLayer& layer : result.layers) {
    if (layer.device != "CPU") continue;
    const compiler::CpuPlacement* placement = by_name[layer.name];
    layer.reason =
        placement != nullptr ? placement->reason : "the compiler that made this file left it there";
    layer.remedy =
        placement != nullptr ? placement->remedy : "compile the quantized model with dpuforge";
  }
  return result;
}

}  // namespace

Inspection Inspect(xir::Graph graph, const Options& options) {
  const double megahertz = options.megahertz.value_or(options.frame.costs.megahertz);
  if (!std::isfinite(megahertz) || megahertz < 1)
    throw UsageError("mhz must be at least 1, not {}", megahertz);
  const std::vector<DpuSubgraph> subgraphs = DpuSubgraphsOf(graph);
  if (subgraphs.empty() && !options.target)
    throw UsageError("it is not compiled for a DPU, so a target is needed, such as kv260");
  const dpu::Target target = options.target ? *options.target : subgraphs[0].target;

  std::vector<std::string> notes;
  compiler::Report report;
  if (!subgraphs.empty() && subgraphs[0].target.fingerprint == target.fingerprint) {
    if (target.is_isa0()) {
      notes.emplace_back(
          "The file is compiled for ISA0, and its times are those of the same code on an ISA1 "
          "core. Compile it again for a current board image.");
    }
    RecoverConstants(graph);
    compiler::ReportPlacements(graph, target, /*keeps_partition=*/false, report);
  } else {
    if (!subgraphs.empty())
      notes.push_back(fmt::format("The file is compiled for {}. This shows it compiled again.",
                                  subgraphs[0].target.name()));
    if (!IsQuantized(graph)) {
      std::vector<std::string> about_scales;  // They are of no use with made-up ones.
      graph = quantizer::QuantizeWithoutData(graph, options.config, quantizer::Rules::kPresent,
                                             about_scales);
    }
    compiler::Result compiled =
        compiler::Compile(std::move(graph), target, {.frame = options.frame});
    graph = std::move(compiled.graph);
    // The compiler has added a few ops for AMD's GraphRunner. Its own word on the others counts.
    xir::Graph whole = graph;
    RecoverConstants(whole);
    compiler::ReportPlacements(whole, target, /*keeps_partition=*/false, report);
    std::ranges::move(compiled.report.cpu_ops, std::back_inserter(report.cpu_ops));
  }
  Inspection result = Describe(graph, report.cpu_ops);
  result.target = target.name();
  result.megahertz = megahertz;
  result.notes = std::move(notes);
  compiler::FrameSettings settings = options.frame;
  settings.costs.megahertz = megahertz;
  result.frame = compiler::FrameReport(graph, compiler::Profile(graph), settings);
  for (InspectedLayer& layer : result.layers) {
    if (layer.device == "CPU") layer.cpu_ms = result.frame.cpu_ms[layer.name];
  }
  return result;
}

Inspection Outline(const xir::Graph& graph) {
  LayerIndices indices;
  return ListLayers(graph, {}, indices);
}

void AddErrors(Inspection& inspection, quantizer::Analysis analysis) {
  std::unordered_map<std::string, const quantizer::LayerAnalysis*> by_name;
  for (const quantizer::LayerAnalysis& error : analysis.layers) by_name[error.name] = &error;
  for (InspectedLayer& layer : inspection.layers) {
    if (layer.type != "output" && by_name.contains(layer.name)) layer.error = *by_name[layer.name];
  }
  inspection.analysis = std::move(analysis);
}

}  // namespace dpuforge::inspector
