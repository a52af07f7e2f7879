// Lowers the operators that move or select elements.
#include <algorithm>

#include "compiler/lower/lowering.h"
#include "op_registry/attributes.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::compiler {
namespace {

constexpr int kMaxReducedChannels = 128;  // In one SAVE.

// Channels may be read with any step, but are written side by side.
void AddBlock(Lowering& lowering, Move block, const Place& from, const Place& to, int shift) {
  const AxisMove channels = block.back();
  if (channels.from_step == 1 || channels.count == 1)
    return lowering.Copy(from.Source(block), to.Destination(block), shift);
  std::vector<int> sources(channels.count);
  for (int i = 0; i < channels.count; ++i) sources[i] = channels.from + i * channels.from_step;
  const Place destination = to.Destination(block);
  block.back() = {.count = from.shape.back()};
  for (const std::vector<View>& slab : Slabs({from.Source(block), destination}))
    lowering.Select(slab[0], slab[1], sources, shift);
}

// It interleaves channels, so the cells are first stacked as `tile-fix` does it.
void AddUnshuffle(Lowering& lowering, const Moves& moves, int shift) {
  const Place stacked = lowering.storage.AddTemporary(moves.shape);
  std::vector<int> sources(moves.shape.back());
  for (int first = 0; Move block : moves.blocks) {
    AxisMove& channels = block.back();
    for (int i = 0; i < channels.count; ++i)
      sources[channels.to + i * channels.to_step] = first + i;
    channels = {.count = channels.count, .to = first};
    first += channels.count;
    AddBlock(lowering, block, lowering.storage.PlaceOf(lowering.op.input()), stacked, 0);
  }
  lowering.Select(ViewOf(stacked), lowering.output(), sources, shift);
}

// Axis by axis, what lies before and after the one block.
void FillAround(Lowering& lowering, const Move& block, int8_t value) {
  Place rest = lowering.storage.PlaceOf(lowering.op);
  for (int axis = 0; const AxisMove& real : block) {
    for (const Range border : {Range{0, real.to}, Range{real.to + real.count, rest.shape[axis]}}) {
      if (border.empty()) continue;
      for (const std::vector<View>& slab : Slabs({rest.Along(axis, border.begin, border.size())}))
        lowering.Fill(slab[0], std::vector<int8_t>(slab[0].channels, value));
    }
    rest = rest.Along(axis++, real.to, real.count);
  }
}

void LowerMove(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  const Moves moves = MovesOf(op);
  const int shift = RescaleShift(op.input(), op);
  if (moves.blocks[0].back().to_step != 1) return AddUnshuffle(lowering, moves, shift);
  for (const Move& block : moves.blocks) {
    AddBlock(lowering, block, lowering.storage.PlaceOf(op.input()), lowering.storage.PlaceOf(op),
             shift);
  }
  if (moves.fill) FillAround(lowering, moves.blocks[0], *moves.fill);
}

void LowerConcat(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  const int axis = AxisOf(op);
  for (int first = 0; const xir::Op* piece : op.inputs()) {
    lowering.Copy(lowering.storage.PlaceOf(*piece),
                  lowering.storage.PlaceOf(op).Along(axis, first, piece->shape()[axis]),
                  RescaleShift(*piece, op));
    first += piece->shape()[axis];
  }
}

void LowerGather(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  lowering.Select(lowering.input(), lowering.output(), ChannelsOf(op),
                  RescaleShift(op.input(), op));
}

void LowerReshape(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  lowering.Copy(lowering.storage.PlaceOf(op.input()).Reshaped(op.shape()),
                lowering.storage.PlaceOf(op));
}

// A SAVE does it, on the way out.
void LowerSelection(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  const bool index = op.type() == "argmax-fix";
  const auto reduce = [&](const View& from, const View& to, int shift) {
    lowering.layers.push_back(
        {.inputs = {from},
         .output = to,
         .write_shift = shift,
         .save_mode = index ? dpu::Save::Mode::kArgmax : dpu::Save::Mode::kMax});
  };
  View from = lowering.input();
  while (from.channels > kMaxReducedChannels) {
    const View maxima =
        lowering.Temporary(from.height, from.width, CeilDiv(from.channels, kMaxReducedChannels));
    for (int i = 0; i < maxima.channels; ++i) {
      const int first = i * kMaxReducedChannels;
      reduce(from.Channels(first, std::min(kMaxReducedChannels, from.channels - first)),
             maxima.Channels(i, 1), 0);
    }
    from = maxima;
  }
  // A result without the channel axis has other rows, unless it is dense.
  const Place& result = lowering.storage.PlaceOf(op);
  const bool direct = op.rank() == op.input().rank() || result.is_dense();
  const Place dense = direct ? result : lowering.storage.AddTemporary(op.shape());
  reduce(from,
         ViewOf(op.rank() == op.input().rank() ? result
                                               : dense.Reshaped({from.height, from.width, 1})),
         index ? 0 : RescaleShift(op.input(), op));
  lowering.Copy(dense, result);
}

}  // namespace

Rows MoveRows() {
  return {{"strided_slice-fix", LowerMove}, {"pad-fix", LowerMove},
          {"tile-fix", LowerMove},          {"reorg-fix", LowerMove},
          {"pixel-shuffle-fix", LowerMove}, {"gather-channels-fix", LowerGather},
          {"concat-fix", LowerConcat},      {"reshape-fix", LowerReshape},
          {"argmax-fix", LowerSelection},   {"reduction_max-fix", LowerSelection}};
}

}  // namespace dpuforge::compiler
