#include "compiler/compiler.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "compiler/codegen/generate.h"
#include "compiler/package.h"
#include "compiler/partition/by_cost.h"
#include "compiler/partition/graph_runner.h"
#include "compiler/partition/recompile.h"
#include "compiler/placement.h"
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

// By op: the form that keeps it off the DPU.
using Faults = std::map<std::string, std::string>;

// One try at compiling a graph. It notes the ops whose code has a form that the board gets wrong.
class Attempt {
 public:
  Attempt(const dpu::Target& target, const Options& options, Faults& faults)
      : target_(target), options_(options), faults_(faults) {}

  Result Run(xir::Graph graph) {
    const bool compiled = IsCompiled(graph);
    const std::vector<KeptPart> kept = compiled ? RecoverParts(graph) : std::vector<KeptPart>();
    const bool keeps_partition = compiled && faults_.empty() && CanKeep(kept, target_);
    if (!keeps_partition) {
      (compiled ? Dissolve : LowerToIntegers)(graph);
      TrimEnds(graph);
    }
    for (const auto& [name, form] : faults_) {
      if (xir::Op* op = graph.Find(name)) op->attrs().Set(kFaultyFormAttr, form);
    }
    if (!keeps_partition) KeepOnCpuWhatIsQuickerThere(graph, target_, options_.frame.costs);
    ReportPlacements(graph, target_, keeps_partition, report_);
    keeps_partition ? CompileAgain(graph, kept) : CompileAnew(graph);
    MarkAsCompiledByUs(graph);
    report_.graph_runner_lacks = LackedByGraphRunner(graph);
    ReportForms();
    std::vector<SubgraphProfile> profiles = Profile(graph);
    report_.frame = FrameReport(graph, profiles, options_.frame);
    for (SubgraphProfile& profile : profiles) {
      SubgraphReport& subgraph =
          *std::ranges::find(report_.dpu_subgraphs, profile.name, &SubgraphReport::name);
      subgraph.estimate = profile.usage;
      subgraph.layers = std::move(profile.layers);
    }
    return {std::move(graph), std::move(report_)};
  }

  [[nodiscard]] bool is_faulty() const { return (forms_ & Faulty()).any(); }

 private:
  [[nodiscard]] dpu::FormSet Faulty() const { return {target_.faulty_forms}; }

  void ReportForms() {
    for (const dpu::FormInfo& info : dpu::AllForms()) {
      if (!forms_[IndexOf(info.form)]) continue;
      if (!info.documented) {
        report_.confirmed_forms.emplace_back(info.name);
      } else if (std::ranges::count(report_.unseen_modes, info.text) == 0) {
        report_.unseen_modes.emplace_back(info.text);
      }
    }
  }

  void NoteFaults(const Part& part, const Code& code) {
    for (size_t index = 0; index < code.stream.ops.size(); ++index) {
      const dpu::FormSet faulty = code.unseen.by_instruction[index] & Faulty();
      for (size_t form = 0; faulty.any() && form < faulty.size(); ++form) {
        if (faulty[form])
          faults_.emplace(part.ops[code.stream.ops[index]]->name(), dpu::AllForms()[form].name);
      }
    }
  }

  // A subgraph that is compiled again has a `name` to keep.
  xir::Subgraph CompilePart(const Part& part, const std::optional<std::string>& name) {
    const Code code = Generate(part.ops, target_, options_.serial, FindDumper(options_.dump));
    forms_ |= code.unseen.forms;
    NoteFaults(part, code);
    xir::Subgraph subgraph = PackageDpuPart(part, code, target_);
    if (name) subgraph.name = *name;
    if (!options_.dump.empty())
      report_.dump += fmt::format("subgraph '{}'\n{}", Printable(subgraph.name), code.dump);
    const auto computing =
        std::ranges::count_if(part.ops, [](const xir::Op* op) { return Computes(*op); });
    report_.dpu_subgraphs.push_back(
        {subgraph.name, static_cast<int>(computing), std::ssize(code.stream.program),
         code.storage.region_bytes(kConstants), code.storage.region_bytes(kWorkspace)});
    return subgraph;
  }

  // Only the DPU subgraphs change.
  void CompileAgain(xir::Graph& graph, const std::vector<KeptPart>& parts) {
    if (!graph.root) return;
    for (const auto& [name, part] : parts) {
      xir::Subgraph& subgraph =
          *std::ranges::find(graph.root->children, name, &xir::Subgraph::name);
      subgraph = CompilePart(part, name);
    }
  }

  void CompileAnew(xir::Graph& graph) {
    SuitGraphRunner(graph);
    const std::vector<Part> parts = Partition(
        graph, SplitToOverlap(graph, AssignStages(graph, target_), target_, options_.frame.costs));
    SeparateBoundaryNames(parts);
    FinishModel(graph);
    std::vector<xir::Subgraph> subgraphs;
    subgraphs.reserve(parts.size());
    for (const Part& part : parts)
      subgraphs.push_back(part.device == Device::kDpu ? CompilePart(part, {})
                                                      : PackageHostPart(part));
    graph.root = {.name = "root", .attrs = {}, .op_names = {}, .children = std::move(subgraphs)};
  }

  const dpu::Target& target_;
  const Options& options_;
  Faults& faults_;
  dpu::FormSet forms_;
  Report report_ = {target_.name(), target_.fingerprint};
};

}  // namespace

void CheckOptions(const Options& options) { std::ignore = FindDumper(options.dump); }

Result Compile(xir::Graph graph, const dpu::Target& target, const Options& options) {
  CheckOptions(options);
  if (!IsQuantized(graph)) throw Error("it is a float model; quantize it first");
  Verify(graph);
  Faults faults;
  if (target.faulty_forms == 0) return Attempt(target, options, faults).Run(std::move(graph));
  // Only an op's code shows which forms it needs.
  for (;;) {
    const size_t known = faults.size();
    Attempt attempt(target, options, faults);
    Result result = attempt.Run(graph);
    if (!attempt.is_faulty()) return result;
    if (faults.size() == known) {
      throw Error(
          "it cannot be compiled without a form that the board did not pass in its self-test; "
          "reload the design, and run the self-test again");
    }
  }
}

}  // namespace dpuforge::compiler
