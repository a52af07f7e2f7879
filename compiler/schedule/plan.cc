#include "compiler/schedule/plan.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "base/error.h"
#include "base/interrupt.h"
#include "compiler/schedule/branches.h"
#include "compiler/schedule/diagonals.h"
#include "compiler/schedule/engines.h"
#include "compiler/schedule/tails.h"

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
  double bytes;
};

// Looks for the cheapest way of running some layers as one segment.
class SegmentSearch {
 public:
  // Only ways that cost less than `limit` are of interest.
  SegmentSearch(std::span<const Node> nodes, Range layers, double limit, Effort effort,
                const dpu::Target& target)
      : nodes_(nodes), layers_(layers), target_(target), cost_(limit) {
    const bool searches = effort == Effort::kSearch;
    const Sharing most = searches
                             ? UsefulSharing(nodes.subspan(layers.begin, layers.size()), target)
                             : Sharing::kNone;
    for (const Sharing sharing : {Sharing::kDirect, Sharing::kByCopies}) {
      if (sharing <= most) TryFusions({.sharing = sharing});
    }
    TryFusions({.augment = searches});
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

  void TryFusions(const Fusion& plain) {
    const std::span<const Node> own = nodes_.subspan(layers_.begin, layers_.size());
    const auto with = [&](int64_t heavy_words, bool chunked, uint64_t ramps) {
      Try({heavy_words, chunked, plain.augment, plain.sharing, ramps});
    };
    const uint64_t balanced = plain.augment ? BalanceRamps(own, false, target_) : 0;
    if (balanced != 0) with(INT64_MAX, false, balanced);
    Try(plain);
    for (int64_t heavy = dpu::kBankWords, above = INT64_MAX; heavy >= dpu::kBankWords / 8;
         above = heavy, heavy /= 2) {
      if (HasConvolutionBetween(heavy, above)) with(heavy, false, balanced);
    }
    if (std::ranges::count_if(own, [](const Node& node) { return !node.layer.continues; }) >
        kMaxChunkedLayers)
      return;
    with(INT64_MAX, true, 0);
    if (const uint64_t moved = plain.augment ? BalanceRamps(own, true, target_) : 0; moved != 0)
      with(INT64_MAX, true, moved);
  }

  void Try(const Fusion& fusion) {
    CheckInterrupt();
    const std::optional<Segment> segment = BuildSegment(nodes_, layers_, fusion, target_);
    if (!segment ||
        (fusion.sharing != Sharing::kNone && std::ranges::none_of(segment->stages, &Stage::shared)))
      return;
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
          best_ = {layers_, fusion, tiling, spare_laps, cost.bytes};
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
      if (together || layer.parcels || FitOneSegment({layer}, storage, effort, target)) {
        fitting.push_back(std::move(layer));
      } else {
        std::ranges::move(RowByRow(layer), std::back_inserter(fitting));
      }
    }
  }
  return fitting;
}

struct Choices {
  std::vector<Choice> segments;  // None if some layer has no plan.
  double cost;
};

// The cheapest way of running the first `end` layers is that of running some of them, and then the
// rest as one segment.
Choices ChooseSegments(std::span<const Node> nodes, Effort effort, const dpu::Target& target) {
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
  for (const std::optional<Choice>* last = &lasts[count]; last->has_value();
       last = &lasts[choices.back().layers.begin])
    choices.push_back(**last);
  std::ranges::reverse(choices);
  return {std::move(choices), costs[count]};
}

// The room that is left over goes to tails, and then to more slack.
SegmentPlan Realize(std::span<const Node> nodes, const Choice& choice, Effort effort,
                    const dpu::Target& target) {
  CheckInterrupt();
  std::optional<Segment> segment = BuildSegment(nodes, choice.layers, choice.fusion, target);
  if (!segment) throw InternalError("a chosen segment cannot be built");
  Order order = OrderSteps(*segment, target);
  Widths widths = MeasureStrips(*segment, choice.tiling.strips);
  Cost cost = EstimateCost(*segment, order, choice.tiling, widths, target);
  for (auto planes = cost.planes.begin(); const Stage& stage : segment->stages) {
    if (stage.shared) segment->stores[stage.inputs[0].store].planes = *planes++;
  }
  SegmentPlan plan = {std::move(*segment), std::move(order), choice.tiling, {}, std::move(cost)};
  if (effort == Effort::kSearch) SpreadTails(plan, widths, {choice.spare_laps}, target);
  for (int spare_laps = 2; spare_laps >= choice.spare_laps; --spare_laps) {
    for (int extra = static_cast<int>(plan.order.steps.size());; extra /= 2) {
      if (auto rings = AllocateRings(plan.segment, plan.order, plan.tiling, widths,
                                     {spare_laps, extra}, target)) {
        plan.rings = std::move(*rings);
        return plan;
      }
      if (extra == 0 || spare_laps == 2) break;
    }
  }
  throw InternalError("a chosen segment does not fit the banks");
}

// Takes the layers in another order, if that is cheaper.
void Reorder(std::vector<Node>& nodes, Choices& choices, const Storage& storage,
             const dpu::Target& target) {
  const std::vector<int> order = ShortBranchesFirst(nodes);
  if (std::ranges::is_sorted(order)) return;
  std::vector<Layer> layers;
  layers.reserve(order.size());
  for (const int index : order) layers.push_back(nodes[index].layer);
  std::vector<Node> others = TraceDataflow(std::move(layers), storage);
  Choices cheaper = ChooseSegments(others, Effort::kSearch, target);
  if (cheaper.cost >= choices.cost) return;
  nodes = std::move(others);
  choices = std::move(cheaper);
}

}  // namespace

Plan MakePlan(std::vector<Layer> layers, Storage& storage, Effort effort,
              const dpu::Target& target) {
  Plan plan;
  plan.nodes = TraceDataflow(CutToFit(std::move(layers), storage, effort, target), storage);
  Choices choices = ChooseSegments(plan.nodes, effort, target);
  if (std::isinf(choices.cost)) throw InternalError("a layer has no plan");
  if (effort == Effort::kSearch) Reorder(plan.nodes, choices, storage, target);
  for (const Choice& choice : choices.segments) {
    SegmentPlan next = Realize(plan.nodes, choice, effort, target);
    StoreDiagonals(next, storage, target);
    if (!plan.segments.empty())
      TurnToFollow(plan.segments.back().order, plan.segments.back().rings, next.order, next.rings,
                   target);
    plan.segments.push_back(std::move(next));
  }
  return plan;
}

Price PriceOf(std::vector<Layer> layers, const Storage& storage, const dpu::Target& target) {
  constexpr Effort kEffort = Effort::kSearch;
  const Choices choices =
      ChooseSegments(TraceDataflow(CutToFit(std::move(layers), storage, kEffort, target), storage),
                     kEffort, target);
  Price price = {choices.cost, 0};
  for (const Choice& choice : choices.segments) price.bytes += choice.bytes;
  return price;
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
