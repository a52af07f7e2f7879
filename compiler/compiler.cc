#include "compiler/compiler.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "compiler/codegen/generate.h"
#include "compiler/package.h"
#include "compiler/partition/recompile.h"
#include "compiler/placement.h"
#include "dpu/unseen.h"
#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/int8/integer_lowering.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"

namespace dpuforge::compiler {
namespace {

// As in AMD's files: an input that is only quantized arrives as int8, and a result is the last op
// that computes.
void TrimEnds(xir::Graph& graph) {
  for (xir::Op* op : graph.ops()) {
    if (op->type() == "float2fix" && op->input().type() == "data" &&
        op->input().only_user() != nullptr) {
      xir::Op& input = op->input();
      xir::Op& fixed = Builder(graph, input)
                           .AddFixed("data-fix", {},
                                     {{"shape", input.shape()}, {"data_type", xir::kFixed8.name()}},
                                     PositionOf(*op));
      MovePort(input, fixed);
      xir::Graph::ReplaceUses(*op, fixed);
      const std::string tensor = op->output().name;
      TakeName(graph, fixed, input);
      fixed.output().name = tensor;
      graph.Remove(*op);
      graph.Remove(input);
    } else if (IsOutput(*op) && !IsConstant(op->input()) && !IsInput(op->input()) &&
               op->data_type() != xir::kFixed8) {
      xir::Op& value = op->input();
      if (value.only_user() == nullptr && value.type() != "fix2float") continue;
      xir::Op& last = value.only_user() != nullptr
                          ? value
                          : Builder(graph, *op).Add("fix2float", {&value.input()}, value.attrs());
      MovePort(*op, last);
      last.output().name = op->output().name;
      graph.Remove(*op);
    }
  }
  RemoveDeadOps(graph);
}

// A subgraph that is compiled again has a `name` to keep.
xir::Subgraph CompilePart(const Part& part, const std::optional<std::string>& name,
                          const dpu::Target& target, const Options& options, Report& report) {
  const Code code = Generate(part.ops, target, options.serial, FindDumper(options.dump));
  for (const std::string& mode : dpu::FindUnseen(code.stream.program, target).modes) {
    if (std::ranges::count(report.unseen_modes, mode) == 0) report.unseen_modes.push_back(mode);
  }
  xir::Subgraph subgraph = PackageDpuPart(part, code, target);
  if (name) subgraph.name = *name;
  if (!options.dump.empty())
    report.dump += fmt::format("subgraph '{}'\n{}", Printable(subgraph.name), code.dump);
  report.dpu_subgraphs.push_back({subgraph.name,
                                  static_cast<int>(std::ranges::count_if(
                                      part.ops, [](const xir::Op* op) { return Computes(*op); })),
                                  std::ssize(code.stream.program),
                                  code.storage.region_bytes(kConstants),
                                  code.storage.region_bytes(kWorkspace)});
  return subgraph;
}

// Only the DPU subgraphs change.
void CompileAgain(xir::Graph& graph, const std::vector<KeptPart>& parts, const dpu::Target& target,
                  const Options& options, Report& report) {
  if (!graph.root) return;
  for (const auto& [name, part] : parts) {
    xir::Subgraph& subgraph = *std::ranges::find(graph.root->children, name, &xir::Subgraph::name);
    subgraph = CompilePart(part, name, target, options, report);
  }
}

void CompileAnew(xir::Graph& graph, const dpu::Target& target, const Options& options,
                 Report& report) {
  const std::vector<Part> parts = Partition(graph, target);
  SeparateBoundaryNames(parts);
  FinishModel(graph);
  std::vector<xir::Subgraph> subgraphs;
  subgraphs.reserve(parts.size());
  for (const Part& part : parts) {
    subgraphs.push_back(part.device == Device::kDpu ? CompilePart(part, {}, target, options, report)
                                                    : PackageHostPart(part));
  }
  graph.root = {.name = "root", .attrs = {}, .op_names = {}, .children = std::move(subgraphs)};
}

}  // namespace

void CheckOptions(const Options& options) { std::ignore = FindDumper(options.dump); }

Result Compile(xir::Graph graph, const dpu::Target& target, const Options& options) {
  CheckOptions(options);
  if (!IsQuantized(graph)) throw Error("it is a float model; quantize it first");
  Verify(graph);
  const bool compiled = IsCompiled(graph);
  const std::vector<KeptPart> kept = compiled ? RecoverParts(graph) : std::vector<KeptPart>();
  const bool keeps_partition = compiled && CanKeep(kept, target);
  if (!keeps_partition) {
    (compiled ? Dissolve : LowerToIntegers)(graph);
    TrimEnds(graph);
  }

  Report report = {target.name(), target.fingerprint};
  ReportPlacements(graph, target, keeps_partition, report);
  if (keeps_partition) {
    CompileAgain(graph, kept, target, options, report);
  } else {
    CompileAnew(graph, target, options, report);
  }
  for (SubgraphProfile& profile : Profile(graph)) {
    SubgraphReport& subgraph =
        *std::ranges::find(report.dpu_subgraphs, profile.name, &SubgraphReport::name);
    subgraph.estimate = profile.usage;
    subgraph.layers = std::move(profile.layers);
  }
  return {std::move(graph), std::move(report)};
}

}  // namespace dpuforge::compiler
