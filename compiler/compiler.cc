#include "compiler/compiler.h"

#include <algorithm>

#include "compiler/banks.h"
#include "compiler/emit.h"
#include "compiler/lower.h"
#include "compiler/package.h"
#include "compiler/tokens.h"
#include "dpu/token_check.h"
#include "op_registry/builder.h"
#include "op_registry/compiled_model.h"

#include "op_registry/fixed_point.h"
#include "op_registry/integer_forms.h"
#include "op_registry/registry.h"
#include "op_registry/signature.h"
#include "compiler/placement.h"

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

// A fault that the checks find is ours, not the user's.
void CheckProgram(const dpu::Program& program, const DdrLayout& layout, const dpu::Target& target) {
  dpu::Regions regions;
  for (int region = 0; region < kUsedRegions; ++region) {
    regions[region] = {layout.region_bytes(region), region == kWorkspace || region == kOutputs};
  }
  dpu::CheckDdrBounds(program, target, regions);
  const int lead = dpu::CheckTokens(program, target).max_lead;
  if (lead > dpu::kMaxTokenLead) throw Error("its signals lead by {}", lead);
}

dpu::Program Generate(const std::vector<Layer>& layers, const DdrLayout& layout,
                      const dpu::Target& target, const Options& options) {
  try {
    Schedule schedule;
    for (const Layer& layer : layers)
      ScheduleLayer(layer, (options.serial ? NaivePlan : ChoosePlan)(layer, target), target,
                    schedule);
    const dpu::Program program =
        InsertTokens(Emit(schedule, AllocateBanks(schedule.buffers), target), target,
                     options.serial ? Overlap::kNone : Overlap::kFull);
    CheckProgram(program, layout, target);
    return program;
  } catch (const Error& error) {
    throw InternalError("the generated code is faulty: {}", error.what());
  }
}



xir::Subgraph CompilePart(const Part& part, const dpu::Target& target, const Options& options,
                          Report& report) {
  const DdrLayout layout(part.ops);
  std::vector<Layer> layers;
  for (const xir::Op* op : part.ops)
    std::ranges::move(Lower(*op, layout, target), std::back_inserter(layers));
  const dpu::Program program = Generate(layers, layout, target, options);
  if (std::ranges::any_of(layers, [](const Layer& layer) {
        return layer.stage.activation == dpu::Activation::kRelu6;
      })) {
    report.unseen_modes = {"ReLU6"};
  }
  xir::Subgraph subgraph = PackageDpuPart(part, layout, program, target);
  report.dpu_subgraphs.push_back({subgraph.name,
                                  static_cast<int>(std::ranges::count_if(
                                      part.ops, [](const xir::Op* op) { return Computes(*op); })),
                                  std::ssize(program), layout.region_bytes(kConstants),
                                  layout.region_bytes(kWorkspace)});
  return subgraph;
}

}  // namespace

Result Compile(xir::Graph graph, const dpu::Target& target, const Options& options) {
  if (IsCompiled(graph))
    throw Error("it is compiled already; give the quantized model that it was made from");
  if (!IsQuantized(graph)) throw Error("it is a float model; quantize it first");
  Verify(graph);
  LowerToIntegers(graph);
  TrimEnds(graph);

  Report report = {target.name(), target.fingerprint};
  ReportPlacements(graph, target, report);
  const std::vector<Part> parts = Partition(graph, target);
  SeparateBoundaryNames(parts);
  FinishModel(graph);
  std::vector<xir::Subgraph> subgraphs;
  subgraphs.reserve(parts.size());
  for (const Part& part : parts) {
    subgraphs.push_back(part.device == Device::kDpu ? CompilePart(part, target, options, report)
                                                    : PackageHostPart(part));
  }
  graph.root = {.name = "root", .attrs = {}, .op_names = {}, .children = std::move(subgraphs)};
  return {std::move(graph), std::move(report)};
}

}  // namespace dpuforge::compiler
