// The int8 operators that only move elements. They share their kernels with the float ones.
#include <cmath>

#include "op_registry/int8/families.h"
#include "op_registry/int8/moves.h"

namespace dpuforge::int8 {
namespace {

using enum RangeRule;

constexpr FormTraits kRegroups = {.regroups = true};
constexpr Int8Traits kMoves = {.only_moves = true};
constexpr Int8Traits kMovesKeepingSign = {.non_negative = KeepsSign, .only_moves = true};

// The int8 twin takes the same attributes.
xir::Op* LowerMove(Int8Rewrite& layer) {
  constexpr std::array<std::string_view, 12> kShared = {
      "begin", "end",   "strides", "begin_mask", "end_mask", "paddings",
      "mode",  "scale", "upscale", "channels",   "stride",   "reverse"};
  xir::Attrs attrs;
  attrs.CopyFrom(layer.op.attrs(), kShared);
  // AMD's library aborts on a `pixel-shuffle-fix` that lacks either.
  if (attrs.Has("upscale")) attrs.Set("reverse", attrs.Get<bool>("upscale"));
  std::vector<int8_t> fills;
  for (const float fill : FillsOf(layer.op))
    fills.push_back(dpu::Quantize(fill, std::ldexp(1.0, layer.position)));
  if (!fills.empty()) attrs.Set("constant_values", xir::Bytes::Of(fills));
  return layer.Emit(std::move(attrs));
}

Reason SliceObstacle(const xir::Op& op) {
  return op.attr("shrink_axis_mask", 0) == 0 ? Reason() : "it drops an axis";
}

ChannelFlow SliceChannels(const xir::Op& op, size_t /*operand*/) {
  const AxisMove move = MovesOf(op).blocks.at(0).back();
  ChannelFlow flow = {std::vector<int>(move.count)};
  for (int c = 0; c < move.count; ++c) flow.sources[c] = move.from + c * move.from_step;
  return flow;
}

Reason PadObstacle(const xir::Op& op) {
  const std::vector<float> fills = FillsOf(op);
  if (fills.empty() || std::isfinite(fills[0])) return std::nullopt;
  return "it pads with a value that int8 cannot hold";
}

// A fill other than 0 would have to take the gains too.
ChannelFlow PadChannels(const xir::Op& op, size_t operand) {
  const bool zeros = std::ranges::all_of(FillsOf(op), [](float x) { return x == 0; });
  return zeros ? SameChannels(op, operand) : ChannelFlow();
}

Reason MoveObstacle(const xir::Op& op, const dpu::Target& /*target*/) {
  constexpr int kMaxBlocks = 4096;
  const Moves moves = MovesOf(op);
  if (moves.shape != op.shape()) return "it drops an axis";
  int64_t copies = 0;
  for (const Move& block : moves.blocks) {
    if (block.back().from_step != 1 || block.back().to_step != 1) {
      if (!FitsUnitWeights(RescaleShift(op.input(), op))) return kFarApart;
    }
    int64_t lines = 1;  // The DPU cannot step backwards.
    for (const AxisMove& axis : std::span(block).first(block.size() - 1))
      lines *= axis.from_step < 0 ? axis.count : 1;
    copies += lines;
  }
  if (copies > kMaxBlocks) return fmt::format("it takes more than {} separate copies", kMaxBlocks);
  return std::nullopt;
}

ChannelFlow GatheredChannels(const xir::Op& op, size_t /*operand*/) { return {ChannelsOf(op)}; }

Reason GatherObstacle(const xir::Op& op, const dpu::Target& /*target*/) {
  return FitsUnitWeights(RescaleShift(op.input(), op)) ? Reason() : kFarApart;
}

ChannelFlow ConcatChannels(const xir::Op& op, size_t operand) {
  if (AxisOf(op) != op.rank() - 1) return SameChannels(op, operand);
  ChannelFlow flow = {std::vector<int>(op.shape().back(), -1)};
  auto first = flow.sources.begin();
  for (size_t before = 0; before < operand; ++before) first += op.input(before).shape().back();
  std::iota(first, first + op.input(operand).shape().back(), 0);
  return flow;
}

xir::Op* LowerConcat(Int8Rewrite& layer) { return layer.Emit({{"axis", AxisOf(layer.op)}}); }

ChannelFlow PermutedChannels(const xir::Op& op, size_t operand) {
  return OrderOf(op).back() == op.rank() - 1 ? SameChannels(op, operand) : ChannelFlow();
}

xir::Op* LowerPermute(Int8Rewrite& layer) {
  if (layer.position != PositionOf(*layer.operands[0])) return nullptr;
  return layer.Emit({{"order", OrderOf(layer.op)}});
}

Reason PermuteObstacle(const xir::Op& /*op*/, const dpu::Target& /*target*/) {
  return "the DPU does not reorder axes";
}

Reason OnEveryDpu(const xir::Op& /*op*/, const dpu::Target& /*target*/) { return std::nullopt; }

}  // namespace

std::vector<Int8Def> Movement() {
  using ops::MoveOp;
  return {
      {MoveOp("strided_slice-fix", "An int8 slice by `begin`, `end` and `strides`.",
              /*in_xir=*/false),
       {{"strided_slice", SliceObstacle, SolveCopy, SliceChannels, kCopies, LowerMove, kRegroups}},
       MoveObstacle,
       kMovesKeepingSign},
      {MoveOp("pad-fix", "Pads by `paddings`: CONSTANT, SYMMETRIC or REFLECT."),
       {{"pad", PadObstacle, SolveWidening, PadChannels, kWithin, LowerMove, kRegroups}},
       MoveObstacle,
       kMoves},
      {MoveOp("tile-fix", "`gstiling` in int8."),
       {{"gstiling", AlwaysFits, SolveCopy, NoGains, kCopies, LowerMove}},
       MoveObstacle,
       kMoves},
      {MoveOp("reorg-fix", "`reorg` in int8."),
       {{"reorg", AlwaysFits, SolveCopy, NoGains, kCopies, LowerMove}},
       MoveObstacle,
       kMoves},
      {MoveOp("pixel-shuffle-fix", "`pixel-shuffle` in int8."),
       {{"pixel-shuffle", AlwaysFits, SolveCopy, SameChannels, kCopies, LowerMove}},
       MoveObstacle,
       kMovesKeepingSign},
      {ops::GatherChannels("gather-channels-fix", "`gather-channels` in int8.", xir::kFixed8),
       {{"gather-channels", AlwaysFits, SolveCopy, GatheredChannels, kCopies, LowerMove,
         kRegroups}},
       GatherObstacle,
       {KeepsSign}},
      {ops::Concat("concat-fix",
                   "`concat` in int8; each input is shifted to the result's position.",
                   Layout::kNone),
       {{"concat", AlwaysFits, AnyPositions, ConcatChannels, kJoins, LowerConcat, kRegroups}},
       OnEveryDpu,
       kMovesKeepingSign},
      {ops::Permute("permute-fix", "`permute` in int8.", xir::kFixed8),
       {{"permute",
         AlwaysFits,
         SolveCopy,
         PermutedChannels,
         kCopies,
         LowerPermute,
         {.on_cpu = true}}},
       PermuteObstacle,
       {KeepsSign}},
      {ops::Reshape("reshape-fix"), {}, OnEveryDpu, kMovesKeepingSign}};
}

}  // namespace dpuforge::int8
