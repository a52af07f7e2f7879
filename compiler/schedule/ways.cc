#include "compiler/schedule/ways.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/lower/lower.h"
#include "compiler/schedule/plan.h"

namespace dpuforge::compiler {
namespace {

constexpr size_t kMostJudgedLayers = 256;  // An op in more pieces is hopeless.
constexpr int kNeighbours = 3;             // On each side, of the ops that have layers.
// Bytes are counted, while cycles are only estimated. So more traffic has to promise this share
// of the op's plain cost.
constexpr double kClearGain = 0.1;

struct Option {
  int way;
  std::vector<Layer> layers;
  double cost = 0;  // By itself.
  double handicap = 0;

  [[nodiscard]] bool fuses() const { return !std::ranges::all_of(layers, &Layer::alone); }
};

struct Entry {
  int op;
  std::vector<Option> options;  // Way 0, and those that are cheaper by themselves.
  size_t chosen = 0;
};

class WayChooser {
 public:
  WayChooser(std::span<xir::Op* const> ops, const dpu::Target& target)
      : ops_(ops), target_(target), storage_(ops, target) {}

  std::vector<int> Run() {
    for (int op = 0; op < std::ssize(ops_); ++op) AddEntry(op);
    std::vector<int> ways(ops_.size());
    for (int index = 0; Entry& entry : entries_) {
      if (entry.options.size() > 1 && std::ranges::any_of(entry.options, &Option::fuses))
        ChooseAmongNeighbours(index);
      ways[entry.op] = entry.options[entry.chosen].way;
      ++index;
    }
    return ways;
  }

 private:
  void AddEntry(int op) {
    LoweredOp plain = LowerOp(ops_, op, 0, storage_, target_);
    if (plain.layers.empty()) return;
    Entry& entry = entries_.emplace_back(Entry{op, {{0, std::move(plain.layers)}}});
    if (plain.ways == 1) return;
    const auto price = [&](const std::vector<Layer>& layers) {
      return layers.size() > kMostJudgedLayers ? Price{INFINITY, 0}
                                               : PriceOf(layers, storage_, target_);
    };
    const Price usual = price(entry.options[0].layers);
    entry.options[0].cost = usual.cost;
    for (int way = 1; way < plain.ways; ++way) {
      Option option = {way, LowerOp(ops_, op, way, storage_, target_).layers};
      const Price own = price(option.layers);
      option.cost = own.cost;
      if (own.cost >= usual.cost) continue;
      if (own.bytes > usual.bytes && std::isfinite(usual.cost))
        option.handicap = kClearGain * usual.cost;
      const Option& best = entry.options[entry.chosen];
      if (option.cost + option.handicap < best.cost + best.handicap)
        entry.chosen = entry.options.size();
      entry.options.push_back(std::move(option));
    }
  }

  [[nodiscard]] double JoinedCost(std::vector<Layer> layers) {
    return PriceOf(Joined(std::move(layers), storage_, target_), storage_, target_).cost;
  }

  // Of the entries in a range. Those from `first_plain` on take way 0.
  [[nodiscard]] double CostOf(Range range, int first_plain) {
    std::vector<Layer> layers;
    double apart = 0;
    for (int index = range.begin; index < range.end; ++index) {
      const Entry& entry = entries_[index];
      const Option& option = entry.options[index < first_plain ? entry.chosen : 0];
      apart += option.handicap;
      if (option.fuses()) {
        layers.insert(layers.end(), option.layers.begin(), option.layers.end());
      } else {
        apart += option.cost + JoinedCost(std::exchange(layers, {}));
      }
    }
    return apart + JoinedCost(std::move(layers));
  }

  // The ops before it are settled. Those after it may gain from following it or from staying plain.
  void ChooseAmongNeighbours(int index) {
    const Range around = {std::max(index - kNeighbours, 0),
                          std::min(index + kNeighbours + 1, static_cast<int>(entries_.size()))};
    const bool others_differ =
        std::any_of(entries_.begin() + index + 1, entries_.begin() + around.end,
                    [](const Entry& other) { return other.chosen > 0; });
    Entry& entry = entries_[index];
    size_t best = entry.chosen;
    double least = INFINITY;
    for (entry.chosen = 0; entry.chosen < entry.options.size(); ++entry.chosen) {
      const double cost = std::min(CostOf(around, around.end),
                                   others_differ ? CostOf(around, index + 1) : INFINITY);
      if (cost >= least) continue;
      least = cost;
      best = entry.chosen;
    }
    entry.chosen = best;
  }

  std::span<xir::Op* const> ops_;
  const dpu::Target& target_;
  Storage storage_;  // Its own, since most of what lowering adds to it is rejected.
  std::vector<Entry> entries_;
};

}  // namespace

std::vector<int> ChooseWays(std::span<xir::Op* const> ops, const dpu::Target& target) {
  return WayChooser(ops, target).Run();
}

}  // namespace dpuforge::compiler
