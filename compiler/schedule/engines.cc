#include "compiler/schedule/engines.h"

#include <algorithm>

#include "compiler/schedule/bands.h"
#include "dpu/timing.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

constexpr int kUsualChunkWords = 4;
// MISC's work over CONV's, from which on sharing is tried. They seldom overlap in full.
constexpr double kSharingExcess = 0.6;
constexpr double kCopyingExcess = 1.25;

double CyclesOf(const Layer& layer, int depth_words, const dpu::Target& target) {
  const View& to = layer.output;
  const int words = target.Words(to.channels);
  const double taps = layer.rows.phase(0).kernel * layer.columns.phase(0).kernel;
  if (layer.unit == Unit::kConv) {
    return CeilDiv(to.height, target.group_banks) * words *
           dpu::ComputeCycles(to.width, depth_words, taps);
  }
  const double steps = layer.unit == Unit::kAlu ? std::max(taps, dpu::kMinAluTaps)
                                                : static_cast<double>(layer.inputs.size());
  return CeilDiv(to.height, target.alu_rows) * dpu::ComputeCycles(to.width, words, steps);
}

}  // namespace

Sharing UsefulSharing(std::span<const Node> nodes, const dpu::Target& target) {
  if (std::ranges::none_of(nodes, [&](const Node& node) { return CanShare(node.layer, target); }))
    return Sharing::kNone;
  double conv = 0;
  double misc = 0;
  for (const Node& node : nodes) {
    (node.layer.unit == Unit::kConv ? conv : misc) +=
        CyclesOf(node.layer, target.Words(node.layer.weights.channels), target);
  }
  if (misc > kCopyingExcess * conv) return Sharing::kByCopies;
  return misc > kSharingExcess * conv ? Sharing::kDirect : Sharing::kNone;
}

uint64_t BalanceRamps(std::span<const Node> nodes, bool chunked, const dpu::Target& target) {
  struct Move {
    size_t layer;
    double added;  // To CONV.
    double saved;
  };
  if (std::ranges::none_of(nodes, [](const Node& node) { return node.layer.is_ramp; })) return 0;
  std::vector<Move> moves;
  double conv = 0;
  double misc = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    const int depth = target.Words(node.layer.weights.channels);
    const double cycles = CyclesOf(node.layer, depth, target);
    (node.layer.unit == Unit::kConv ? conv : misc) += cycles;
    if (!node.on_conv) continue;
    const int held = chunked ? std::min(depth, kUsualChunkWords) : depth;
    moves.push_back({index, CyclesOf(*node.on_conv, held, target), cycles});
  }
  std::ranges::stable_sort(moves, {}, [](const Move& move) { return move.added / move.saved; });
  uint64_t moved = 0;
  for (const Move& move : moves) {
    if (move.added >= move.saved && conv + move.added >= misc) continue;
    conv += move.added;
    misc -= move.saved;
    moved |= uint64_t{1} << move.layer;
  }
  return moved;
}

}  // namespace dpuforge::compiler
