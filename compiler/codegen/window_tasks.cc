// The tasks of CONV and the ALU.
#include <algorithm>
#include <utility>

#include "compiler/codegen/pass.h"
#include "compiler/schedule/tails.h"

namespace dpuforge::compiler {
namespace {

// Laps that follow each other without a gap are one long row to a pointwise layer.
int LapsAtOnce(const Pass& pass, const Stage& stage, Range rows, Range columns) {
  const int banks = pass.target.group_banks;
  if (!stage.JoinsLaps(pass.segment.stores) || stage.instruction_rows < banks) return 1;
  const auto follows = [&](const Operand& operand, int row) {
    const Frame& frame = pass.frames[operand.store];
    return frame.At(row, columns.begin).word == frame.At(row - banks, columns.end).word;
  };
  int laps = 1;
  for (int row = rows.begin + banks; row < rows.end && (laps + 1) * columns.size() <= kMaxLength &&
                                     follows(stage.inputs[0], row) && follows(stage.output, row);
       row += banks)
    ++laps;
  return laps;
}

// The weights of a tile that has these channels of the stage.
View WeightsOf(const Pass& pass, const Stage& stage, const Tile& tile, Range channels) {
  const Range all = pass.ChannelsOf(stage.output);
  if (stage.shared && tile.on_conv) {
    const int chunk = all.begin > 0 ? all.begin / pass.plan.tiling.chunk_channels : 0;
    const int first = chunk * pass.segment.stores[stage.inputs[0].store].planes + tile.words.begin;
    return stage.diagonals.Rows(first * pass.target.lanes, channels.size());
  }
  const Layer& layer = *stage.layer;
  View taps = stage.weights;
  if (stage.parcels == nullptr) {
    const int joined = layer.weights.width / stage.weights.width;  // By channel augmentation.
    taps = taps.Columns(
        layer.first_taps[tile.row_phase * stage.columns.spread + tile.column_phase] / joined,
        stage.rows.phase(tile.row_phase).kernel * stage.columns.phase(tile.column_phase).kernel);
  }
  if (!tile.on_conv) return taps.Channels(channels.begin, channels.size());
  taps.channels = stage.Depth(all.size());
  return taps.Rows(channels.begin, channels.size());
}

void AddWindow(Pass& pass, const Stage& stage, int chain, const Tile& tile) {
  const Layer& layer = *stage.layer;
  const Range all = pass.ChannelsOf(stage.output);
  const Range channels = {all.begin + tile.words.begin * pass.target.lanes,
                          std::min(all.begin + tile.words.end * pass.target.lanes, all.end)};
  Parameters parameters;
  std::vector<int> cells;
  if (layer.has_biases()) {
    const auto [word, cell] =
        pass.chip.biases.Fetch(layer.biases.Channels(all.begin, all.size()), stage.op);
    parameters.bias_word = word + tile.words.begin;
    cells.push_back(cell);
  }
  if (layer.has_weights()) {
    const View taps = WeightsOf(pass, stage, tile, channels);
    const auto [word, cell] =
        (tile.on_conv ? pass.chip.conv_weights : pass.chip.alu_weights).Fetch(taps, stage.op);
    parameters.depth = taps.channels;
    parameters.weights_word = word;
    parameters.weights_step = taps.width * pass.target.Words(taps.channels);
    cells.push_back(cell);
  }

  pass.tasks.Begin(chain, stage.op);
  (stage.parcels != nullptr ? EmitParcels : EmitWindow)(stage, tile, parameters, pass.frames,
                                                        pass.target, pass.tasks.instructions());
  for (const int cell : cells) pass.tasks.Access(cell, false);
  const Operand& input = stage.inputs[0];
  const int q = tile.first_row / stage.rows.spread;
  // The last of several laps is computed in every bank, even if the map has ended.
  const int rows = tile.rows * tile.laps;
  const Range window = stage.rows.Window({q, q + rows}, tile.row_phase);
  const Frame& from = pass.frames[input.store];
  Range read = tile.words;
  if (tile.on_conv) {
    read = from.store->planes > 0
               ? Range{from.RunOf(read.begin).begin, from.RunOf(read.end - 1).end}
               : pass.WordsOf(input);
  }
  for (int row = std::max(window.begin, 0);
       row < std::min(window.end, pass.segment.stores[input.store].height); ++row)
    pass.Access(input, row, read, false);
  for (int i = 0; i < rows; ++i)
    pass.Access(stage.output, tile.first_row + i * stage.rows.spread, tile.words, true);
  pass.tasks.End();
}

// The bands are innermost, so that a step of many takes each group of weights once.
void AddBands(Pass& pass, const Step& step, Range words, bool on_conv) {
  const Stage& stage = pass.segment.stages[step.stage];
  const bool helps = stage.shared && on_conv;
  const int chain = helps ? pass.chains[step.stage].helper : pass.chains[step.stage].work;
  const int most = helps ? pass.target.group_banks : stage.instruction_rows;
  for (int down = 0; down < stage.rows.spread; ++down) {
    for (int across = 0; across < stage.columns.spread; ++across) {
      const Range columns = stage.columns.OfPhase(pass.columns.stages[step.stage], across);
      const Range rows = pass.Filled(stage, stage.rows.OfPhase(step.rows, down));
      for (int q = rows.begin; q < rows.end && !columns.empty();) {
        const int laps = LapsAtOnce(pass, stage, {q, rows.end}, columns);
        AddWindow(pass, stage, chain,
                  {q * stage.rows.spread + down, std::min(most, rows.end - q), down, columns,
                   across, words, on_conv, laps});
        q += most * laps;
      }
    }
  }
}

void AddTail(Pass& pass, int index, const Stage& tail, Range words) {
  const int banks = pass.target.group_banks;
  for (int row = 0; row < tail.height; row += banks) {
    AddWindow(pass, tail, pass.chains[index].work,
              {row, std::min(banks, tail.height - row), 0, {0, tail.width}, 0, words, true});
  }
}

}  // namespace

void AddWindows(Pass& pass, const Step& step) {
  const Stage& stage = pass.segment.stages[step.stage];
  const int words = pass.WordsOf(stage.output).end;
  const int on_conv = stage.layer->unit == Layer::Unit::kConv
                          ? words
                          : pass.segment.stores[stage.inputs[0].store].PlanarWords(words);
  const int kernel_words = stage.weights.width / stage.rows.spread / stage.columns.spread *
                           (stage.shared ? 1 : pass.target.Words(stage.weights.channels));
  const Cost& cost = pass.plan.cost;
  const int group = BlocksAtOnce(kernel_words, cost.load > std::max(cost.conv, cost.misc));

  std::optional<Stage> tail;
  if (stage.tail.rows > 0 && step.rows.end == stage.height) {
    tail = TailStage(stage, pass.columns.stages[step.stage].size());
    if (!pass.Keeps(tail->inputs[0].store)) GatherTail(pass, step.stage, *tail);
  }
  const Step bands = {step.stage, {step.rows.begin, step.rows.end - (tail ? stage.tail.rows : 0)}};
  for (int first = 0, scattered = 0; first < on_conv; first += group) {
    const Range blocks = {first, std::min(first + group, on_conv)};
    AddBands(pass, bands, blocks, true);
    if (!tail) continue;
    AddTail(pass, step.stage, *tail, blocks);
    // Most results go back while CONV is still at work.
    if (blocks.end == on_conv || 2 * (blocks.end - scattered) >= on_conv)
      ScatterTail(pass, step.stage, *tail, {std::exchange(scattered, blocks.end), blocks.end});
  }
  if (on_conv < words) AddBands(pass, step, {on_conv, words}, false);
}

}  // namespace dpuforge::compiler
