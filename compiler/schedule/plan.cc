#include "compiler/schedule/plan.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "base/error.h"
#include "base/interrupt.h"
#include "compiler/schedule/cost.h"
#include "compiler/schedule/ramp_engines.h"

namespace dpuforge::compiler {
namespace {

// These bound the search.
constexpr int kMaxFusedLayers = 64;   // `Fusion::ramps_on_conv` has no more bits.
constexpr int kMaxChunkedLayers = 6;  // Not counting those that continue another.
constexpr int kMaxFusedStrips = 32;
constexpr int kMaxMisfits = 8;  // In a row, before a segment stops growing.

// A way of running some layers. It is small, and the segment is built again if it wins.
struct Choice {
  Range layers;
  Fusion fusion;
  Tiling tiling;
  int spare_laps;
};

// Looks for the cheapest way of running some layers as one segment.
class SegmentSearch {
 public:
  // Only ways that cost less than `limit` are of interest.
  SegmentSearch(std::span<const Node> nodes, Range layers, double limit, Effort effort,
                const dpu::Target& target)
      : nodes_(nodes), layers_(layers), target_(target), cost_(limit) {
    const bool augment = effort == Effort::kSearch;
    const std::span<const Node> own = nodes.subspan(layers.begin, layers.size());
    const uint64_t balanced = augment ? BalanceRamps(own, false, target) : 0;
    if (balanced != 0) Try({.augment = augment, .ramps_on_conv = balanced});
    Try({.augment = augment});
    for (int64_t heavy = dpu::kBankWords, above = INT64_MAX; heavy >= dpu::kBankWords / 8;
         above = heavy, heavy /= 2) {
      if (HasConvolutionBetween(heavy, above))
        Try({.heavy_words = heavy, .augment = augment, .ramps_on_conv = balanced});
    }
    if (std::ranges::count_if(own, [](const Node& node) { return !node.layer.continues; }) >
        kMaxChunkedLayers)
      return;
    Try({.chunked = true, .augment = augment});
    if (const uint64_t moved = augment ? BalanceRamps(own, true, target) : 0; moved != 0)
      Try({.chunked = true, .augment = augment, .ramps_on_conv = moved});
  }

  [[nodiscard]] const std::optional<Choice>& best() const { return best_; }
  [[nodiscard]] double cost() const { return cost_; }
  // Whether it was the banks, and not the limit, that turned down every first attempt.
  [[nodiscard]] bool is_misfit() const { return !best_ && overflows_; }

 private:
  [[nodiscard]] bool HasConvolutionBetween(int64_t low, int64_t high) const {
    return std::ranges::any_of(
        nodes_.subspan(layers_.begin, layers_.size()), [&](const Node& node) {
          const View& weights = node.layer.weights;
          const int64_t words = int64_t{weights.width} * target_.Words(weights.channels) *
                                target_.Words(weights.height);
          return node.layer.unit == Layer::Unit::kConv && words > low && words <= high;
        });
  }

  void Try(const Fusion& fusion) {
    CheckInterrupt();
    const std::optional<Segment> segment = BuildSegment(nodes_, layers_, fusion, target_);
    if (!segment) return;
    const Order order = OrderSteps(*segment, target_);
    widths_.clear();
    if (!fusion.chunked) return TryStrips(*segment, order, fusion, {});
    const int words = target_.Words(segment->stages.back().output.channels);
    const bool convolves =
        std::ranges::any_of(segment->stores, [](const Store& s) { return !s.sliced; });
    for (int chunks = 2, last = words; last > 1; chunks += std::max(1, chunks / 4)) {
      if (CeilDiv(words, chunks) == last) continue;
      last = CeilDiv(words, chunks);
      if (!segment->has_prefix)
        TryStrips(*segment, order, fusion, {.chunk_channels = last * target_.lanes});
      if (convolves)
        TryStrips(*segment, order, fusion,
                  {.chunk_channels = last * target_.lanes, .keep_input = true});
    }
  }

  // Narrower strips only add work, so the first that fit are the best.
  void TryStrips(const Segment& segment, const Order& order, const Fusion& fusion, Tiling tiling) {
    const int most =
        std::min(MostStrips(segment), layers_.size() > 1 ? kMaxFusedStrips : INT32_MAX);
    for (size_t attempt = 0;; ++attempt) {
      if (attempt == widths_.size()) widths_.push_back(MeasureStrips(segment, tiling.strips));
      const Widths& widths = widths_[attempt];
      if (FitsInstructions(segment, tiling, widths, target_)) {
        const Cost cost = EstimateCost(segment, order, tiling, widths, target_);
        const auto fits = [&](int spare_laps, double price) {
          if (price >= cost_ ||
              !AllocateRings(segment, order, tiling, widths, {spare_laps}, target_))
            return false;
          cost_ = price;
          best_ = {layers_, fusion, tiling, spare_laps};
          return true;
        };
        if (cost.overlapped >= cost_) {
          overflows_ = overflows_ && (attempt > 0 || fusion.chunked);
          // With few strips, a pipeline of few rounds may still gain from more.
          if (attempt > 0 || best_) return;
        }
        if (fits(1, cost.overlapped)) return;
        fits(0, cost.tight);
      }
      if (tiling.strips == most) return;
      tiling.strips = std::min(most, tiling.strips + std::max(1, tiling.strips / 4));
    }
  }

  std::span<const Node> nodes_;
  Range layers_;
  const dpu::Target& target_;
  double cost_;
  std::optional<Choice> best_;
  bool overflows_ = true;
  std::vector<Widths> widths_;  // For each number of strips tried so far.
};

bool FitOneSegment(std::vector<Layer> layers, const Storage& storage, Effort effort,
                   const dpu::Target& target) {
  const std::vector<Node> nodes = TraceDataflow(std::move(layers), storage);
  return SegmentSearch(nodes, {0, static_cast<int>(nodes.size())}, INFINITY, effort, target)
      .best()
      .has_value();
}

// Layers that belong together are parted if they do not fit together, and one that does not fit by
// itself is cut into rows.
std::vector<Layer> CutToFit(std::vector<Layer> layers, const Storage& storage, Effort effort,
                            const dpu::Target& target) {
  std::vector<Layer> fitting;
  for (auto first = layers.begin(), end = first; first != layers.end(); first = end) {
    end = std::find_if_not(first + 1, layers.end(), std::mem_fn(&Layer::continues));
    const bool together = end - first > 1 && effort == Effort::kSearch && !first->alone &&
                          FitOneSegment({first, end}, storage, effort, target);
    for (Layer& layer : std::span(first, end)) {
      layer.continues &= together;
      if (together || FitOneSegment({layer}, storage, effort, target)) {
        fitting.push_back(std::move(layer));
      } else {
        std::ranges::move(RowByRow(layer), std::back_inserter(fitting));
      }
    }
  }
  return fitting;
}

// Each row has the weights of one output channel, for the chunk of the input that is on chip.
void StoreDiagonals(SegmentPlan& plan, Storage& storage) {
  for (Stage& stage : plan.segment.stages) {
    if (stage.engine() != dpu::Engine::kConv || !stage.layer->is_ramp) continue;
    const int channels = stage.output.channels;
    const int depth = plan.tiling.Held(plan.segment.stores[stage.output.store], channels);
    std::vector<int8_t> matrix(static_cast<size_t>(channels) * depth);
    for (int c = 0; c < channels; ++c)
      matrix[c * depth + c % depth] = storage.ConstantAt(stage.weights.At(0, 0, c));
    stage.weights = storage.AddKernels(matrix, channels, 1);
  }
}

// The cheapest way of running the first `end` layers is that of running some of them, and then the
// rest as one segment.
std::vector<Choice> ChooseSegments(std::span<const Node> nodes, Effort effort,
                                   const dpu::Target& target) {
  const int count = static_cast<int>(nodes.size());
  std::vector<double> costs(count + 1, INFINITY);
  std::vector<std::optional<Choice>> lasts(count + 1);
  costs[0] = 0;
  for (int end = 1; end <= count; ++end) {
    if (end < count && nodes[end].layer.continues) continue;
    const bool fuses = effort == Effort::kSearch && !nodes[end - 1].layer.alone;
    const int earliest = std::max(0, end - (fuses ? kMaxFusedLayers : 1));
    for (int begin = end - 1, misfits = 0; begin >= earliest && misfits < kMaxMisfits; --begin) {
      if (begin < end - 1 && nodes[begin].layer.alone) break;
      if (nodes[begin].layer.continues) continue;
      const SegmentSearch search(nodes, {begin, end}, costs[end] - costs[begin], effort, target);
      misfits = search.is_misfit() ? misfits + 1 : 0;
      if (!search.best()) continue;
      costs[end] = costs[begin] + search.cost();
      lasts[end] = search.best();
    }
  }
  std::vector<Choice> choices;
  for (int end = count; end > 0; end = choices.back().layers.begin) {
    const std::optional<Choice>& last = lasts[end];
    if (!last) throw InternalError("layer {} has no plan", end - 1);
    choices.push_back(*last);
  }
  std::ranges::reverse(choices);
  return choices;
}

// The room that is left over goes to more slack.
SegmentPlan Realize(std::span<const Node> nodes, const Choice& choice, const dpu::Target& target) {
  CheckInterrupt();
  if (std::optional<Segment> segment = BuildSegment(nodes, choice.layers, choice.fusion, target)) {
    Order order = OrderSteps(*segment, target);
    const Widths widths = MeasureStrips(*segment, choice.tiling.strips);
    for (int spare_laps = 2; spare_laps >= choice.spare_laps; --spare_laps) {
      for (int extra = static_cast<int>(order.steps.size());; extra /= 2) {
        if (auto rings =
                AllocateRings(*segment, order, choice.tiling, widths, {spare_laps, extra}, target))
          return {std::move(*segment), std::move(order), choice.tiling, std::move(*rings)};
        if (extra == 0 || spare_laps == 2) break;
      }
    }
  }
  throw InternalError("a chosen segment does not fit the banks");
}

}  // namespace

Plan MakePlan(std::vector<Layer> layers, Storage& storage, Effort effort,
              const dpu::Target& target) {
  Plan plan;
  plan.nodes = TraceDataflow(CutToFit(std::move(layers), storage, effort, target), storage);
  for (const Choice& choice : ChooseSegments(plan.nodes, effort, target)) {
    SegmentPlan next = Realize(plan.nodes, choice, target);
    StoreDiagonals(next, storage);
    if (!plan.segments.empty())
      TurnToFollow(plan.segments.back().order, plan.segments.back().rings, next.order, next.rings,
                   target);
    plan.segments.push_back(std::move(next));
  }
  return plan;
}

std::vector<BufferUse> BufferUses(const Plan& plan, const Storage& storage) {
  std::vector<BufferUse> uses(storage.buffers().size());
  for (int index = 0; const SegmentPlan& segment : plan.segments) {
    for (const Stage& stage : segment.segment.stages) {
      uses[stage.weights.buffer].segments.Cover({index, index + 1});
      if (stage.layer != nullptr && !stage.saves) continue;
      uses[stage.ddr.buffer].segments.Cover({index, index + 1});
      uses[stage.ddr.buffer].overreaches |= stage.real_bytes.has_value();
    }
    ++index;
  }
  return uses;
}

}  // namespace dpuforge::compiler
