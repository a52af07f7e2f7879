#include "compiler/schedule/banks.h"

#include <algorithm>
#include <numeric>

namespace dpuforge::compiler {
namespace {

using dpu::kBankWords;

// The lowest word of a group at which `words` fit between `taken`.
int LowestGap(std::vector<Range>& taken, int words) {
  std::ranges::sort(taken, {}, &Range::begin);
  int first = 0;
  for (const Range other : taken) {
    if (first + words <= other.begin) break;
    first = std::max(first, other.end);
  }
  return first;
}

int SharedWords(const Ring& a, const Ring& b, int turn) {
  const int distance = FloorMod(b.first_word + turn - a.first_word, kBankWords);
  return std::clamp(a.words() - distance, 0, b.words()) +
         std::clamp(b.words() - (kBankWords - distance), 0, a.words());
}

// For each store, where it stands among the others, from 0 to 1, by one end of its lifetime.
std::vector<double> Ranks(const Order& order, int Range::* end) {
  std::vector<double> ranks;
  ranks.reserve(order.stores.size());
  for (const StoreUse& use : order.stores) {
    const auto earlier = std::ranges::count_if(
        order.stores, [&](const StoreUse& other) { return other.steps.*end < use.steps.*end; });
    ranks.push_back((static_cast<double>(earlier) + 0.5) /
                    static_cast<double>(order.stores.size()));
  }
  return ranks;
}

}  // namespace

std::optional<std::vector<Ring>> AllocateRings(const Segment& segment, const Order& order,
                                               const Tiling& tiling, const Widths& widths,
                                               Slack slack, const dpu::Target& target) {
  const size_t count = segment.stores.size();
  std::vector<Ring> rings(count);
  std::vector<Range> lifetimes(count);
  for (size_t i = 0; i < count; ++i) {
    const Store& store = segment.stores[i];
    const StoreUse& use = order.stores[i];
    const bool kept = tiling.keep_input && !store.sliced;
    const bool refilled = tiling.strips > 1 || (tiling.Chunks(segment) > 1 && !kept);
    int slots = use.laps + (store.repeats ? 0 : slack.spare_laps * use.handovers);
    slots = kept ? use.all_laps : std::min(slots, use.all_laps * (refilled ? 2 : 1));
    const int64_t row_words =
        int64_t{widths.widest_stores[i]} * target.Words(tiling.Held(store, store.channels));
    if (row_words * store.packing * slots > kBankWords) return std::nullopt;
    rings[i] = {0, 0, slots, static_cast<int>(row_words),
                static_cast<int>(row_words) * store.packing};
    lifetimes[i] =
        kept ? Range{0, INT32_MAX} : Range{use.steps.begin, use.steps.end + slack.extra_steps};
  }

  // The largest first, each as low as it can lie.
  std::vector<size_t> by_size(count);
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::sort(by_size, {}, [&](size_t i) { return std::pair(-rings[i].words(), i); });
  std::vector<Range> taken;
  for (size_t placed = 0; placed < count; ++placed) {
    Ring& ring = rings[by_size[placed]];
    ring.first_word = kBankWords;
    for (int group = 0; group < target.feature_groups; ++group) {
      taken.clear();
      for (const size_t i : std::span(by_size).first(placed)) {
        if (rings[i].group == group && lifetimes[i].Overlaps(lifetimes[by_size[placed]]))
          taken.push_back({rings[i].first_word, rings[i].first_word + rings[i].words()});
      }
      const int first = LowestGap(taken, ring.words());
      if (first >= ring.first_word) continue;
      ring.group = group;
      ring.first_word = first;
    }
    if (ring.first_word + ring.words() > kBankWords) return std::nullopt;
  }
  return rings;
}

void TurnToFollow(const Order& order_before, std::span<const Ring> rings_before, const Order& order,
                  std::span<Ring> rings, const dpu::Target& target) {
  const std::vector<double> done = Ranks(order_before, &Range::end);
  const std::vector<double> needed = Ranks(order, &Range::begin);
  const auto clash = [&](int group, int group_before, int turn) {
    double sum = 0;
    for (size_t i = 0; i < rings.size(); ++i) {
      for (size_t k = 0; k < rings_before.size() && rings[i].group == group; ++k) {
        if (rings_before[k].group != group_before) continue;
        sum += done[k] * (1 - needed[i]) * SharedWords(rings_before[k], rings[i], turn);
      }
    }
    return sum;
  };

  constexpr int kTurnWords = 32;
  const int groups = target.feature_groups;
  double least = INFINITY;
  int best_shift = 0;
  std::vector<int> best_turns;
  for (int shift = 0; shift < groups; ++shift) {
    double total = 0;
    std::vector<int> turns(groups);
    for (int group = 0; group < groups; ++group) {
      double best = INFINITY;
      for (int turn = 0; turn < kBankWords; turn += kTurnWords) {
        const double sum = clash(group, (group + shift) % groups, turn);
        if (sum >= best) continue;
        best = sum;
        turns[group] = turn;
      }
      total += best;
    }
    if (total >= least) continue;
    least = total;
    best_shift = shift;
    best_turns = turns;
  }
  for (Ring& ring : rings) {
    ring.first_word = (ring.first_word + best_turns[ring.group]) % kBankWords;
    ring.group = (ring.group + best_shift) % groups;
  }
}

}  // namespace dpuforge::compiler
