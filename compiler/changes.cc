#include "compiler/changes.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "compiler/placement.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "op_registry/work.h"
#include "vision/picture_input.h"

namespace dpuforge::compiler {
namespace {

using runtime::FramePart;

constexpr size_t kListed = 3;
constexpr int kLeastSide = 64;  // Of an input that could be smaller.

// Ops of one type, and what they add to the frame.
struct Group {
  int count = 0;
  double ms = 0;
  const xir::Op* slowest = nullptr;
  double slowest_ms = 0;

  void Add(const xir::Op& op, double own_ms) {
    ++count;
    ms += own_ms;
    if (slowest != nullptr && own_ms <= slowest_ms) return;
    slowest = &op;
    slowest_ms = own_ms;
  }
  [[nodiscard]] std::string Text(std::string_view kind) const {
    return fmt::format("{} x {} ({}'{}')", count, kind, count > 1 ? "such as " : "",
                       slowest->name());
  }
};

// A job's crossing goes too if only one type of op parts it from the job before.
void AddCpuChanges(const FrameEstimate& frame, std::vector<Change>& changes) {
  std::map<std::string, Group> groups;
  std::map<std::string, double> around_ms;
  std::optional<std::set<std::string>> since_job;
  std::set<std::string> between_jobs;
  for (const TimedStep& step : frame.steps) {
    if (step.part == FramePart::kDpu) {
      if (since_job && since_job->size() == 1) around_ms[*since_job->begin()] += step.crossing_ms;
      if (since_job) between_jobs.merge(*since_job);
      since_job.emplace();
    } else if (const xir::Op* op = OwnerOf(step)) {
      if (step.part == FramePart::kCpu) {
        groups[op->type()].Add(*op, step.exposed_ms);
      } else {
        around_ms[op->type()] += step.exposed_ms;
      }
      if (since_job) since_job->insert(op->type());
    }
  }
  for (const auto& [type, group] : groups) {
    const std::string_view remedy = between_jobs.contains(type) ? RemedyFor(*group.slowest) : "";
    changes.push_back({fmt::format("do without {} on the CPU{}{}", group.Text(type),
                                   remedy.empty() ? "" : ": ", remedy),
                       group.ms + around_ms[type]});
  }
}

struct DpuLayer {
  const xir::Op* op;
  double ms;          // That it adds to the frame.
  double weights_ms;  // The part of that which no smaller map would save.
};

std::vector<DpuLayer> DpuLayers(const xir::Graph& graph,
                                const std::vector<SubgraphProfile>& profiles,
                                const runtime::BoardCosts& costs, const FrameEstimate& frame) {
  std::vector<DpuLayer> layers;
  for (const TimedStep& step : frame.steps) {
    if (step.part != FramePart::kDpu || step.ms <= 0) continue;
    const auto exposed = [&](double cycles) {
      return costs.DpuMilliseconds(cycles) * step.exposed_ms / step.ms;
    };
    for (const LayerProfile& layer : profiles[step.subgraph].layers) {
      const xir::Op* op = graph.Find(layer.name);
      const double loading =
          IsConvolution(*op) ? Bytes(op->input(0, "weights")) / dpu::kDdrBytesPerCycle : 0;
      layers.push_back(
          {op, exposed(layer.usage.cycles), exposed(std::min(loading, layer.usage.cycles))});
    }
  }
  return layers;
}

void AddDpuChanges(const std::vector<DpuLayer>& layers, std::vector<Change>& changes) {
  Group ramps;
  for (const DpuLayer& layer : layers) {
    const xir::Op& op = *layer.op;
    if (op.type() == "ramps-fix") ramps.Add(op, layer.ms);
    if (IsConvolution(op) && op.shape().back() > 1) {
      changes.push_back(
          {fmt::format("halve the {} output channels of '{}'", op.shape().back(), op.name()),
           layer.ms / 2});
    }
  }
  if (ramps.count > 0)
    changes.push_back(
        {"train with ReLU in place of " + ramps.Text("SiLU, GELU or the like"), ramps.ms});
}

// Preprocessing and decoding depend on the camera too, and are left as they are.
void AddSmallerInput(const xir::Graph& graph, const std::vector<DpuLayer>& layers,
                     const runtime::BoardCosts& costs, const FrameEstimate& frame,
                     std::vector<Change>& changes) {
  constexpr double kPixels = 9.0 / 16;
  const std::vector<Port> inputs = SignatureOf(graph).inputs;
  if (inputs.size() != 1 || !vision::TakesPictures(inputs[0])) return;
  const auto [width, height] = vision::PictureFormat(inputs[0]).size();
  if (std::min(width, height) < kLeastSide) return;
  double gain = 0;
  for (const DpuLayer& layer : layers)
    gain += layer.ms - std::max(kPixels * layer.ms, layer.weights_ms);
  for (const TimedStep& step : frame.steps) {
    if (!step.ops.empty()) gain += (1 - kPixels) * step.exposed_ms;
    if (step.part == FramePart::kDpu) gain += (1 - kPixels) * (step.crossing_ms - costs.job_ms);
  }
  changes.push_back({fmt::format("shrink the input from {}x{} to about {}x{}", width, height,
                                 width / 4 * 3, height / 4 * 3),
                     gain});
}

}  // namespace

const xir::Op* OwnerOf(const TimedStep& step) {
  for (const bool moves : {false, true}) {
    for (const xir::Op* op : std::views::reverse(step.ops)) {
      if (Computes(*op) && (op->type() == "transpose") == moves) return op;
    }
  }
  if (step.ops.empty()) return nullptr;
  const xir::Op& op = *step.ops[0];
  const xir::Op* neighbour = op.type() == "fix2float" ? op.only_user() : &op.input();
  return neighbour != nullptr && Computes(*neighbour) ? neighbour : nullptr;
}

std::vector<Change> BestChanges(const xir::Graph& graph,
                                const std::vector<SubgraphProfile>& profiles,
                                const FrameSettings& settings, const FrameEstimate& frame) {
  std::vector<Change> changes;
  const std::vector<DpuLayer> layers = DpuLayers(graph, profiles, settings.costs, frame);
  AddCpuChanges(frame, changes);
  AddDpuChanges(layers, changes);
  AddSmallerInput(graph, layers, settings.costs, frame, changes);
  std::erase_if(changes, [](const Change& change) { return change.gain_ms <= 0; });
  std::ranges::stable_sort(changes, std::greater(), &Change::gain_ms);
  changes.resize(std::min(changes.size(), kListed));
  return changes;
}

}  // namespace dpuforge::compiler
