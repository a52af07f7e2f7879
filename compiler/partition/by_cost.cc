#include "compiler/partition/by_cost.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "base/disjoint_sets.h"
#include "base/math.h"
#include "compiler/partition/graph_runner.h"
#include "dpu/timing.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "op_registry/work.h"
#include "runtime/executor.h"
#include "runtime/frame_steps.h"

namespace dpuforge::compiler {
namespace {

using Ops = std::vector<const xir::Op*>;
template <class T>
using ByOp = std::unordered_map<const xir::Op*, T>;

// The bounds are too rough for less: the share of a job that a move must gain, and of its two
// stages that a cut must.
constexpr double kLeastGain = 0.1;
// A cut also lengthens the DPU's part, which may be what limits the frames a second.
constexpr double kLeastGainOverCost = 4;

std::map<int, Ops> ByStage(const xir::Graph& graph, const Stages& stages) {
  std::map<int, Ops> members;
  for (const xir::Op& op : graph) {
    if (!IsConstant(op) && !IsInput(op)) members[stages.at(&op)].push_back(&op);
  }
  return members;
}

// On its engine, with its maps on the chip.
double EngineCycles(const xir::Op& op, const dpu::Target& target) {
  if (Int8TraitsOf(op).only_moves || FindOpDef(op.type())->is_view()) return 0;
  const int channels = op.shape().back();
  const double words = Elements(op) / channels * target.Words(channels);
  const WindowKind kind = WindowKindOf(op);
  if (kind.family == WindowKind::kNone)
    return words * static_cast<double>(op.inputs().size()) / target.alu_rows;
  const Window window = ReadWindow(op);
  const double taps =
      window.taps() / (window.transposed ? 1.0 * window.h.stride * window.w.stride : 1);
  if (kind.family == WindowKind::kPool || kind.depthwise) return words * taps / target.alu_rows;
  return std::max(
      words * taps * target.Words(ReadConvShape(op).group_inputs()) / target.group_banks,
      Bytes(op.input(0, "weights")) / dpu::kDdrBytesPerCycle);
}

// Ops of one DPU stage that read each other.
struct Island {
  Ops ops;
  bool stays = false;
  double gain_ms = 0;  // If they go to the CPU, without their job's own time.
};

std::vector<Island> IslandsOf(const Ops& ops) {
  ByOp<size_t> numbers;
  DisjointSets joined(ops.size());
  for (size_t i = 0; i < ops.size(); ++i) {
    numbers[ops[i]] = i;
    for (const xir::Op* producer : ops[i]->producers()) {
      if (numbers.contains(producer)) joined.Join(i, numbers[producer]);
    }
  }
  std::vector<Island> islands(ops.size());
  for (size_t i = 0; i < ops.size(); ++i) {
    Island& island = islands[joined.Find(i)];
    island.ops.push_back(ops[i]);
    island.stays = island.stays || HasWeights(*ops[i]) || !GraphRunnerHasKernel(*ops[i]);
  }
  std::erase_if(islands, [](const Island& island) { return island.ops.empty(); });
  return islands;
}

// A tensor that another DPU stage makes or reads has to cross either way.
double GainOnCpu(const Island& island, const Stages& stages, const dpu::Target& target,
                 const runtime::BoardCosts& costs) {
  const auto on_cpu = [&](const xir::Op* op) {
    return !IsConstant(*op) && !IsDpuStage(stages.at(op));
  };
  std::unordered_set<const xir::Op*> inputs;
  double loaded = 0;
  double saved = 0;
  double cycles = 0;
  Work work;
  for (const xir::Op* op : island.ops) {
    for (const xir::Op* producer : op->producers()) {
      if (on_cpu(producer) && inputs.insert(producer).second) loaded += Bytes(*producer);
    }
    if (op->users().empty() || std::ranges::any_of(op->users(), on_cpu)) saved += Bytes(*op);
    cycles += EngineCycles(*op, target);
    work.Add(WorkOf(*op));
    work.Add(runtime::StepWork());
  }
  return costs.DpuMilliseconds(std::max(cycles, std::max(loaded, saved) / dpu::kDdrBytesPerCycle)) +
         costs.SendMilliseconds(loaded, /*in_place=*/true) + costs.ReceiveMilliseconds(saved) -
         costs.Milliseconds(work);
}

// A DPU stage, and the ops of the next stage that the DPU then waits for. Their *exits* are the
// DPU's results that these read, with those that give the CPU most to do first. An op's *rank* is
// the first exit that needs it, or on the CPU the last one that it needs.
class Cut {
 public:
  Cut(const Ops& on_dpu, Ops on_cpu, const dpu::Target& target, const runtime::BoardCosts& costs)
      : on_dpu_(on_dpu), on_cpu_(std::move(on_cpu)), target_(target), costs_(costs) {
    for (const xir::Op* op : on_dpu_) ranks_[op] = SIZE_MAX;
    Ops built_in = on_cpu_;
    std::erase_if(built_in, [](const xir::Op* op) { return FindOpDef(op->type()) == nullptr; });
    for (const runtime::FrameStep& step : runtime::ListKernels(built_in))
      cpu_ms_[step.ops[0]] = costs.Milliseconds(step.work);
    Rank(Exits());
  }

  // Gives the second half the stage `second`, and the CPU's ops that need only the first half the
  // stage before that.
  void MakeIfItPays(int second, Stages& stages) {
    const std::optional<size_t> last = BestRank();
    if (!last) return;
    for (const xir::Op* op : on_dpu_) {
      if (ranks_[op] > *last) stages[op] = second;
    }
    for (const xir::Op* op : on_cpu_) {
      if (ranks_[op] <= *last) stages[op] = second - 1;
    }
  }

 private:
  Ops Exits() {
    Ops exits;
    ByOp<double> own_ms;
    ByOp<const xir::Op*> sole_exits;  // Null for an op that needs several.
    for (const xir::Op* op : on_cpu_) {
      for (const xir::Op* producer : op->producers()) {
        const bool is_exit = ranks_.contains(producer);
        if (!is_exit && !sole_exits.contains(producer)) continue;
        if (is_exit && own_ms.try_emplace(producer).second) exits.push_back(producer);
        const xir::Op* source = is_exit ? producer : sole_exits[producer];
        if (sole_exits.try_emplace(op, source).first->second != source) sole_exits[op] = nullptr;
      }
      own_ms[sole_exits[op]] += cpu_ms_[op];
    }
    std::ranges::stable_sort(exits, std::greater(), [&](const xir::Op* op) { return own_ms[op]; });
    return exits;
  }

  void Rank(const Ops& exits) {
    for (const xir::Op* op : exits) ranks_[op] = exits_++;
    for (const xir::Op* op : std::views::reverse(on_dpu_)) {
      ranks_[op] = std::min(ranks_[op], exits_);
      for (const xir::Op* producer : op->producers()) {
        if (ranks_.contains(producer)) ranks_[producer] = std::min(ranks_[producer], ranks_[op]);
      }
    }
    for (const xir::Op* op : on_cpu_) {
      size_t rank = 0;
      for (const xir::Op* producer : op->producers()) {
        if (ranks_.contains(producer)) rank = std::max(rank, ranks_[producer]);
      }
      ranks_[op] = rank;
    }
  }

  // The last of the first half.
  std::optional<size_t> BestRank() {
    // Each is summed up to a rank. What the second half reads of the first passes through the CPU.
    std::vector<double> dpu_ms(exits_ + 1);
    std::vector<double> cpu_ms(exits_ + 1);
    std::vector<double> passed_bytes(exits_ + 1);
    ByOp<size_t> last_readers;
    for (const xir::Op* op : std::views::reverse(on_dpu_)) {
      const size_t rank = ranks_[op];
      dpu_ms[rank] += costs_.DpuMilliseconds(EngineCycles(*op, target_));
      passed_bytes[rank] += Bytes(*op);
      passed_bytes[std::max(last_readers[op], rank)] -= Bytes(*op);
      for (const xir::Op* producer : op->producers())
        last_readers[producer] = std::max(last_readers[producer], rank);
    }
    for (const xir::Op* op : on_cpu_) cpu_ms[ranks_[op]] += cpu_ms_[op];
    for (std::vector<double>* sums : {&dpu_ms, &cpu_ms, &passed_bytes})
      std::partial_sum(sums->begin(), sums->end(), sums->begin());

    std::optional<size_t> best;
    double best_gain = kLeastGain * (dpu_ms.back() + cpu_ms.back());
    for (size_t rank = 0; rank < exits_; ++rank) {
      const double bytes = passed_bytes[rank];
      const double cost = costs_.job_ms + costs_.ReceiveMilliseconds(bytes) +
                          costs_.SendMilliseconds(bytes, /*in_place=*/false) +
                          costs_.DpuMilliseconds(2 * bytes / dpu::kDdrBytesPerCycle);
      const double gain = std::min(dpu_ms.back() - dpu_ms[rank], cpu_ms[rank]) - cost;
      if (gain <= std::max(best_gain, kLeastGainOverCost * cost)) continue;
      best = rank;
      best_gain = gain;
    }
    return best;
  }

  const Ops& on_dpu_;
  Ops on_cpu_;
  const dpu::Target& target_;
  const runtime::BoardCosts& costs_;
  ByOp<double> cpu_ms_;
  ByOp<size_t> ranks_;
  size_t exits_ = 0;  // Also the rank of what no exit needs.
};

// Those of a CPU stage that the next stage needs.
Ops Awaited(const Ops& ops, const Stages& stages) {
  std::unordered_set<const xir::Op*> awaited;
  for (const xir::Op* op : std::views::reverse(ops)) {
    const auto waits = [&](const xir::Op* user) {
      return awaited.contains(user) || stages.at(user) == stages.at(op) + 1;
    };
    if (std::ranges::any_of(op->users(), waits)) awaited.insert(op);
  }
  Ops result = ops;
  std::erase_if(result, [&](const xir::Op* op) { return !awaited.contains(op); });
  return result;
}

}  // namespace

void KeepOnCpuWhatIsQuickerThere(xir::Graph& graph, const dpu::Target& target,
                                 const runtime::BoardCosts& costs) {
  const Stages stages = AssignStages(graph, target);
  const auto is_dpu_layer = [](const auto& entry) {
    return IsDpuStage(entry.second) && HasWeights(*entry.first);
  };
  if (std::ranges::none_of(stages, is_dpu_layer)) return;
  for (const auto& [stage, ops] : ByStage(graph, stages)) {
    if (!IsDpuStage(stage)) continue;
    std::vector<Island> islands = IslandsOf(ops);
    double gain_of_all = costs.job_ms;
    double gain_of_some = 0;
    const double least = kLeastGain * costs.job_ms;
    for (Island& island : islands) {
      island.gain_ms = island.stays ? -INFINITY : GainOnCpu(island, stages, target, costs);
      gain_of_all += island.gain_ms;
      if (island.gain_ms > least) gain_of_some += island.gain_ms;
    }
    for (const Island& island : islands) {
      if (gain_of_all <= gain_of_some + least && island.gain_ms <= least) continue;
      for (const xir::Op* op : island.ops)
        graph.Find(op->name())->attrs().Set(kQuickerOnCpuAttr, true);
    }
  }
}

Stages SplitToOverlap(const xir::Graph& graph, const Stages& stages, const dpu::Target& target,
                      const runtime::BoardCosts& costs) {
  Stages spread;  // With two free stages after each of the DPU's.
  for (const auto& [op, stage] : stages) spread[op] = 2 * stage - (IsDpuStage(stage) ? 1 : 0);
  const std::map<int, Ops> members = ByStage(graph, stages);
  for (const auto& [stage, ops] : members) {
    if (IsDpuStage(stage) && members.contains(stage + 1) && members.contains(stage + 2)) {
      Cut(ops, Awaited(members.at(stage + 1), stages), target, costs)
          .MakeIfItPays(2 * stage + 1, spread);
    }
  }
  return spread;
}

}  // namespace dpuforge::compiler
