#include "runtime/frame_steps.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "op_registry/attributes.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "op_registry/work.h"
#include "runtime/boundary.h"
#include "runtime/cell_decoder.h"
#include "runtime/run_plan.h"
#include "runtime/step_order.h"
#include "vision/picture_input.h"

namespace dpuforge::runtime {
namespace {

using OpSet = std::unordered_set<const xir::Op*>;

bool Converts(const xir::Op& op) { return op.type() == "float2fix" || op.type() == "fix2float"; }

bool IsView(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  return def != nullptr && def->is_view();
}

bool FitsInTable(const xir::Op* op) {
  return Converts(*op) || IsView(*op) || op->type() == "fix" || op->type() == "transpose" ||
         Int8TraitsOf(*op).pointwise || FindOpDef(op->type())->layout == Layout::kAny;
}

// All that lie between a kernel's result and its inputs.
std::vector<const xir::Op*> OpsIn(const FusedOp& fused) {
  std::vector<const xir::Op*> ops = {fused.op};
  OpSet seen(fused.inputs.begin(), fused.inputs.end());
  for (size_t i = 0; fused.kernel && i < ops.size(); ++i) {
    for (const xir::Op* producer : ops[i]->producers()) {
      if (!IsConstant(*producer) && seen.insert(producer).second) ops.push_back(producer);
    }
  }
  return ops;
}

Work LookUpWork(const FusedOp& fused, const std::vector<const xir::Op*>& ops) {
  const xir::Op& result = *fused.op;
  Work work(result.data_type() == xir::kFixed8 ? Effort::kLookUp : Effort::kWideLookUp,
            Elements(result));
  work.bytes = Elements(result) + Bytes(result);
  for (const xir::Op* op : ops) {
    if (op->type() == "transpose")
      work.Add(TransposeWork(op->input().shape(), OrderOf(*op), xir::kFixed8));
  }
  return work;
}

Work FusedWork(const FusedOp& fused, const std::vector<const xir::Op*>& ops) {
  if (fused.kernel && fused.inputs.size() == 1 && std::ranges::all_of(ops, FitsInTable))
    return LookUpWork(fused, ops);
  if (ops.size() == 1) return WorkOf(*fused.op);
  Work work;
  for (const xir::Op* op : ops) {
    if (op->type() == "float2fix") work.Add(Effort::kLookUp, Elements(*op));
    if (IsFixedPoint(*op) || !FitsInTable(op)) work.Add(WorkOf(*op));
  }
  work.bytes = Bytes(*fused.op);
  for (const xir::Op* input : fused.inputs) work.bytes += Bytes(*input);
  return work;
}

FrameStep KernelStep(const FusedOp& fused) {
  FrameStep step = {.part = FramePart::kCpu, .ops = OpsIn(fused)};
  if (step.ops.size() == 1 && Converts(*fused.op)) step.part = FramePart::kCrossings;
  step.work = WithContext(Where(*fused.op), [&] { return FusedWork(fused, step.ops); });
  return step;
}

class Lister {
 public:
  explicit Lister(const xir::Graph& graph) : graph_(graph), plan_(OutlineRun(graph)) {}

  FrameSteps List(std::array<int, 2> picture) {
    AddInputs(picture);
    AddNetwork();
    AddOutputs();
    return std::move(result_);
  }

 private:
  void AddInputs(std::array<int, 2> picture) {
    const std::vector<Port>& ports = plan_.signature.inputs;
    const std::optional<vision::Preprocessing> recorded = vision::Preprocessing::Of(graph_);
    Work work;
    for (const Port& port : ports) {
      const bool takes_picture = &port == ports.data() && vision::TakesPictures(port);
      if (takes_picture) placement_.emplace(vision::PictureFormat(port).size());
      if (takes_picture && recorded) {
        recorded->Check("the recorded ");
        result_.from_picture = true;
        placement_.emplace(picture, vision::PictureFormat(port).size(), *recorded);
        work.Add(vision::PictureWork(picture, port, *recorded));
        if (vision::IsPreparedAsStored(port, recorded->bits)) continue;
      }
      work.Add(FeedWork(port));
      if (port.op->data_type() == xir::kFixed8 || !port.order.empty()) homeless_.insert(port.op);
    }
    result_.steps.push_back({FramePart::kPreprocessing, work});
  }

  void AddNetwork() {
    const auto runs = [](Inputs, Outputs) {};
    std::vector<Step> steps;
    std::vector<FrameStep> counted;
    for (const DpuSubgraph& subgraph : plan_.subgraphs) {
      counted.push_back({.part = FramePart::kDpu, .subgraph = steps.size()});
      steps.push_back({OpsOf(subgraph.inputs), OpsOf(subgraph.outputs), runs, {}, true});
    }
    const auto add = [&](const FusedOp& fused) {
      counted.push_back(KernelStep(fused));
      const std::vector<xir::Op*> producers = fused.op->producers();
      steps.push_back({{producers.begin(), producers.end()}, {fused.op}, {}});
      if (fused.kernel) steps.back().inputs = fused.inputs;
      if (counted.back().work.bytes > 0) steps.back().run = runs;
    };
    std::ranges::for_each(plan_.cpu_ops, add);
    for (const std::vector<const xir::Op*>& call : plan_.custom_calls) add({call[0], {}, {}});

    const std::vector<Turn> turns = OrderSteps(steps);
    const std::vector<bool> needed = Needed(steps, turns);
    for (const auto [index, beside] : turns) {
      if (!needed[index] || !steps[index].run) continue;
      FrameStep& step = result_.steps.emplace_back(std::move(counted[index]));
      step.beside = beside;
      if (steps[index].is_job) {
        CountBytes(steps[index], step);
      } else {
        step.work.Add(StepWork());
        homeless_.insert(step.ops[0]);
      }
    }
  }

  // A grid whose cells are decoded one by one is not computed as a whole.
  [[nodiscard]] std::vector<bool> Needed(const std::vector<Step>& steps,
                                         const std::vector<Turn>& turns) const {
    std::vector<bool> needed(steps.size(), true);
    if (plan_.levels.empty()) return needed;
    OpSet read;
    for (size_t i = 0; i < plan_.results.size(); ++i) {
      if (i != plan_.levels[0].output) read.insert(plan_.results[i]);
    }
    for (const Turn& turn : std::views::reverse(turns)) {
      const Step& step = steps[turn.step];
      needed[turn.step] =
          std::ranges::any_of(step.outputs, [&](const xir::Op* op) { return read.contains(op); });
      if (needed[turn.step]) read.insert(step.inputs.begin(), step.inputs.end());
    }
    return needed;
  }

  // What the CPU computes can lie in the buffers of one job.
  void CountBytes(const Step& job, FrameStep& step) {
    for (const xir::Op* input : job.inputs) {
      const xir::Op* source = input;
      while (!homeless_.contains(source) && IsView(*source) && source->type() != "download")
        source = &source->input();
      (homeless_.erase(source) > 0 ? step.placed_bytes : step.copied_bytes) += Bytes(*input);
    }
    for (const xir::Op* output : job.outputs) step.output_bytes += Bytes(*output);
  }

  void AddOutputs() {
    Work work;
    for (size_t i = 0; i < plan_.signature.outputs.size(); ++i) {
      if (plan_.levels.empty() || i != plan_.levels[0].output)
        work.Add(DrainWork(plan_.signature.outputs[i]));
    }
    for (const CellGraph& level : plan_.levels) {
      const auto levels = static_cast<double>(plan_.levels.size());
      work.Add(DecoderWork(level, vision::kUsualCandidates / levels));
    }
    if (plan_.head) {
      result_.to_answers = true;
      work.Add(plan_.head->DecodingWork(
          plan_.signature, placement_.value_or(vision::Placement({1, 1})), !plan_.levels.empty()));
    }
    result_.steps.push_back({FramePart::kDecoding, work});
  }

  const xir::Graph& graph_;
  RunPlan plan_;
  std::optional<vision::Placement> placement_;
  OpSet homeless_;  // Tensors that the lane writes, and that no job has claimed yet.
  FrameSteps result_;
};

}  // namespace

FrameSteps ListFrameSteps(const xir::Graph& graph, std::array<int, 2> picture) {
  return Lister(graph).List(picture);
}

std::vector<FrameStep> ListKernels(std::span<const xir::Op* const> ops) {
  std::vector<FrameStep> steps;
  for (const FusedOp& fused : FuseOps(ops, {}, *kernels::AvailableSets()))
    steps.push_back(KernelStep(fused));
  return steps;
}

}  // namespace dpuforge::runtime
