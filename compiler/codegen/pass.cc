#include "compiler/codegen/pass.h"

#include <algorithm>
#include <utility>

namespace dpuforge::compiler {

Pass::Pass(const SegmentPlan& plan, Chip& chip)
    : plan(plan), segment(plan.segment), chip(chip), tasks(chip.tasks), target(chip.target) {
  for (size_t i = 0; i < segment.stores.size(); ++i) {
    const Store& store = segment.stores[i];
    frames.push_back({&store, plan.rings[i], 0, {}, 0, target.group_banks});
    rows_.emplace_back(plan.rings[i].slots * target.group_banks * store.packing);
  }
  for (size_t i = 0; i < segment.stages.size(); ++i)
    chains.push_back({tasks.AddChain(), tasks.AddChain(), tasks.AddChain()});
}

void Pass::Start(int number) {
  const Tiling& tiling = plan.tiling;
  const int chunks = tiling.Chunks(segment);
  strip = tiling.keep_input ? number / chunks : number % tiling.strips;
  first_channel_ =
      (tiling.keep_input ? number % chunks : number / tiling.strips) * tiling.chunk_channels;
  FindColumns(segment, strip, tiling.strips, columns);
  for (size_t i = 0; i < frames.size(); ++i) {
    const Store& store = segment.stores[i];
    const int filling = tiling.keep_input && !store.sliced ? strip : number;
    frames[i].first_lap = filling * plan.order.stores[i].all_laps;
    // No stage writes the stores of a tail, which have the same columns in every strip.
    frames[i].columns = columns.stores[i].empty() ? Range{0, store.width} : columns.stores[i];
    frames[i].pixel_words = WordsOf({static_cast<int>(i), 0, store.channels}).end;
  }
}

Pass::RowState& Pass::StateOf(int store, int row) {
  const Frame& frame = frames[store];
  const int position = frame.SlotOf(frame.LapOf(row)) * target.group_banks + frame.PositionOf(row);
  return rows_[store][position * frame.store->packing + frame.DepthOf(row)];
}

bool Pass::Claim(int store, int row) {
  const Frame& frame = frames[store];
  RowState& state = StateOf(store, row);
  const int lap = frame.first_lap + (frame.store->repeats ? 0 : frame.LapOf(row));
  if (std::exchange(state.lap, lap) == lap) return false;
  const dpu::BankAddress start = frame.At(row, frame.columns.begin);
  state.cell = tasks.AddCell(start.bank, start.word, frame.ring.row_words);
  return true;
}

void Pass::Access(const Operand& operand, int row, Range words, bool writes) {
  if (writes) Claim(operand.store, row);
  tasks.Access(StateOf(operand.store, row).cell, writes,
               {operand.word + words.begin, operand.word + words.end});
}

Range Pass::ChannelsOf(const Operand& operand) const {
  if (!segment.stores[operand.store].sliced) return {0, operand.channels};
  return {first_channel_, std::min(first_channel_ + plan.tiling.chunk_channels, operand.channels)};
}

Range Pass::Filled(const Stage& stage, Range rows) const {
  if (stage.parcels == nullptr) return rows;
  const int first = rows.begin - rows.begin % target.group_banks;
  return {rows.begin,
          std::min(rows.end, first + static_cast<int>(BandOf(stage, first).parcels.size()))};
}

}  // namespace dpuforge::compiler
