#include "compiler/codegen/tasks.h"

#include <algorithm>

#include "compiler/codegen/parameter_banks.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

// CONV weights come in groups of blocks: enough words to make a LOAD worth starting, and few enough
// for the first CONV not to wait long.
constexpr int kGroupWords = 256;
constexpr int kMaxGroupBlocks = 16;

// What outlasts a segment.
struct Chip {
  Chip(Storage& storage, Effort effort, const dpu::Target& target)
      : storage(storage),
        target(target),
        pairs_saves(effort == Effort::kSearch),
        tasks(target),
        conv_weights(target.first_weight_bank(), storage, target, tasks),
        alu_weights(target.alu_weight_bank(), storage, target, tasks),
        biases(target.bias_bank(), storage, target, tasks) {}

  const Storage& storage;
  const dpu::Target& target;
  bool pairs_saves;
  TaskGraphBuilder tasks;
  ParameterBank conv_weights;
  ParameterBank alu_weights;
  ParameterBank biases;
};

class SegmentTasks {
 public:
  SegmentTasks(const SegmentPlan& plan, Chip& chip)
      : plan_(plan), segment_(plan.segment), chip_(chip), tasks_(chip.tasks), target_(chip.target) {
    for (size_t i = 0; i < segment_.stores.size(); ++i) {
      const Store& store = segment_.stores[i];
      frames_.push_back({&store, plan.rings[i], 0, 0, 0, target_.group_banks});
      rows_.emplace_back(plan.rings[i].slots * target_.group_banks * store.packing);
    }
    for (size_t i = 0; i < segment_.stages.size(); ++i)
      chains_.push_back({tasks_.AddChain(), tasks_.AddChain()});
  }

  void Run() {
    const Tiling& tiling = plan_.tiling;
    const int chunks = tiling.Chunks(segment_);
    for (int pass = 0; pass < chunks * tiling.strips; ++pass) {
      strip_ = tiling.keep_input ? pass / chunks : pass % tiling.strips;
      first_channel_ =
          (tiling.keep_input ? pass % chunks : pass / tiling.strips) * tiling.chunk_channels;
      FindColumns(segment_, strip_, tiling.strips, columns_);
      for (size_t i = 0; i < frames_.size(); ++i) {
        const Store& store = segment_.stores[i];
        const int filling = tiling.keep_input && !store.sliced ? strip_ : pass;
        frames_[i].first_lap = filling * plan_.order.stores[i].all_laps;
        frames_[i].first_column = columns_.stores[i].begin;
        frames_[i].pixel_words =
            target_.Words(ChannelsOf({static_cast<int>(i), 0, store.channels}).size());
      }
      for (const Step& step : plan_.order.steps) AddStep(step);
    }
  }

 private:
  // What one row's place in a ring holds now.
  struct RowState {
    int cell = 0;
    int lap = -1;  // Counted over all passes.
  };
  struct Chains {
    int work;
    int saves;
  };

  // Of the operand's channels, those of this pass.
  [[nodiscard]] Range ChannelsOf(const Operand& operand) const {
    if (!segment_.stores[operand.store].sliced) return {0, operand.channels};
    return {first_channel_,
            std::min(first_channel_ + plan_.tiling.chunk_channels, operand.channels)};
  }

  RowState& StateOf(int store, int row) {
    const Frame& frame = frames_[store];
    const int position =
        frame.SlotOf(frame.LapOf(row)) * target_.group_banks + frame.PositionOf(row);
    return rows_[store][position * frame.store->packing + frame.DepthOf(row)];
  }

  // Returns false if the row has had its place since an earlier call.
  bool Claim(int store, int row) {
    const Frame& frame = frames_[store];
    RowState& state = StateOf(store, row);
    const int lap = frame.first_lap + (frame.store->repeats ? 0 : frame.LapOf(row));
    if (std::exchange(state.lap, lap) == lap) return false;
    const dpu::BankAddress start = frame.At(row, frame.first_column);
    state.cell = tasks_.AddCell(start.bank, start.word, frame.ring.row_words);
    return true;
  }

  void Access(const Operand& operand, int row, Range words, bool writes) {
    if (writes) Claim(operand.store, row);
    tasks_.Access(StateOf(operand.store, row).cell, writes,
                  {operand.word + words.begin, operand.word + words.end});
  }

  [[nodiscard]] Range WordsOf(const Operand& operand) const {
    return {0, target_.Words(ChannelsOf(operand).size())};
  }

  void AddStep(const Step& step) {
    const Stage& stage = segment_.stages[step.stage];
    if (plan_.tiling.keep_input && first_channel_ > 0 &&
        !segment_.stores[stage.output.store].sliced)
      return;
    if (stage.layer == nullptr) return AddLoads(step);
    if (stage.layer->unit == Unit::kElew) {
      AddElementwise(step);
    } else {
      AddWindows(step);
    }
    if (stage.saves) AddSaves(step);
  }

  void AddLoads(const Step& step) {
    const Stage& stage = segment_.stages[step.stage];
    const Range columns = columns_.stages[step.stage];
    const Range channels = ChannelsOf(stage.output);
    const View strip =
        stage.ddr.Columns(columns.begin, columns.size()).Channels(channels.begin, channels.size());
    for (int row = step.rows.begin; row < step.rows.end; ++row) {
      if (!Claim(stage.output.store, row)) continue;
      tasks_.Begin(chains_[step.stage].work, stage.op);
      DdrRow from = TouchRow(strip.Rows(row, 1), false, chip_.storage, tasks_);
      if (stage.real_bytes) {
        const int skipped = columns.begin * static_cast<int>(strip.pixel_step);
        from.real_bytes = {stage.real_bytes->begin - skipped, stage.real_bytes->end - skipped};
      }
      EmitLoad(from, frames_[stage.output.store].At(row, columns.begin), target_,
               tasks_.instructions());
      Access(stage.output, row, WordsOf(stage.output), true);
      tasks_.End();
    }
  }

  void AddSaves(const Step& step) {
    const Stage& stage = segment_.stages[step.stage];
    const Frame& frame = frames_[stage.output.store];
    const Range columns = OwnColumns(stage.width, strip_, plan_.tiling.strips);
    const Range channels = ChannelsOf(stage.output);
    const View strip = stage.ddr.Columns(columns.begin, columns.size())
                           .Channels(channels.begin, std::min(channels.size(), stage.ddr.channels));
    const auto saved = [&](int row) {
      Access(stage.output, row, WordsOf(stage.output), false);
      return SavedRow{frame.At(row, columns.begin, stage.output.word),
                      TouchRow(strip.Rows(row, 1), true, chip_.storage, tasks_)};
    };
    const int packing = frame.store->packing;
    const bool pairs = chip_.pairs_saves && stage.layer->save_mode == dpu::Save::Mode::kCopy;
    for (int row = step.rows.begin; row < step.rows.end; ++row) {
      const bool even = frame.PositionOf(row) % 2 == 0;
      if (pairs && !even && row - packing >= step.rows.begin) continue;
      tasks_.Begin(chains_[step.stage].saves, stage.op);
      const SavedRow first = saved(row);
      const std::optional<SavedRow> second = pairs && even && row + packing < step.rows.end
                                                 ? std::optional(saved(row + packing))
                                                 : std::nullopt;
      EmitSave(first, second ? &*second : nullptr, frame.pixel_words, channels.size(),
               stage.layer->save_mode, tasks_.instructions());
      tasks_.End();
    }
  }

  // One instruction takes rows at one depth of successive banks, as far as no operand's go round.
  void AddElementwise(const Step& step) {
    const Stage& stage = segment_.stages[step.stage];
    const Store& output = segment_.stores[stage.output.store];
    const Range words = WordsOf(stage.output);
    const auto source = [&](int row) { return row / stage.rows.spread * stage.rows.stride; };
    for (int first = step.rows.begin; first < step.rows.begin + output.packing; ++first) {
      for (int row = first, count = 0; row < step.rows.end; row += count * output.packing) {
        count = std::min(stage.instruction_rows, CeilDiv(step.rows.end - row, output.packing));
        for (const Operand& input : stage.inputs) {
          const Frame& frame = frames_[input.store];
          while (frame.LapOf(source(row + (count - 1) * output.packing)) !=
                 frame.LapOf(source(row)))
            --count;
        }
        tasks_.Begin(chains_[step.stage].work, stage.op);
        for (int phase = 0; phase < stage.columns.spread; ++phase) {
          const Range columns = stage.columns.OfPhase(columns_.stages[step.stage], phase);
          if (!columns.empty())
            EmitElementwise(stage, {row, count, 0, columns, phase, words}, frames_,
                            tasks_.instructions());
        }
        for (int y = row; y < row + count * output.packing; y += output.packing) {
          for (const Operand& input : stage.inputs) Access(input, source(y), words, false);
          Access(stage.output, y, words, true);
        }
        tasks_.End();
      }
    }
  }

  // The bands are innermost, so that a step of many takes each group of weights once.
  void AddWindows(const Step& step) {
    const Stage& stage = segment_.stages[step.stage];
    const int words = WordsOf(stage.output).end;
    const int kernel_words = stage.weights.width / stage.rows.spread / stage.columns.spread *
                             target_.Words(stage.weights.channels);
    const int group = stage.layer->unit == Unit::kConv
                          ? std::clamp(kGroupWords / std::max(kernel_words, 1), 1, kMaxGroupBlocks)
                          : words;
    for (int first = 0; first < words; first += group) {
      for (int down = 0; down < stage.rows.spread; ++down) {
        for (int across = 0; across < stage.columns.spread; ++across) {
          const Range columns = stage.columns.OfPhase(columns_.stages[step.stage], across);
          const Range rows = stage.rows.OfPhase(step.rows, down);
          for (int q = rows.begin; q < rows.end && !columns.empty(); q += stage.instruction_rows) {
            AddWindow(step.stage, {q * stage.rows.spread + down,
                                   std::min(stage.instruction_rows, rows.end - q),
                                   down,
                                   columns,
                                   across,
                                   {first, std::min(first + group, words)}});
          }
        }
      }
    }
  }

  void AddWindow(int index, const Tile& tile) {
    const Stage& stage = segment_.stages[index];
    const Layer& layer = *stage.layer;
    const bool conv = layer.unit == Unit::kConv;
    const Range all = ChannelsOf(stage.output);
    const Range channels = {all.begin + tile.words.begin * target_.lanes,
                            std::min(all.begin + tile.words.end * target_.lanes, all.end)};
    Parameters parameters;
    std::vector<int> cells;
    if (layer.has_biases()) {
      const auto [word, cell] =
          chip_.biases.Fetch(layer.biases.Channels(all.begin, all.size()), stage.op);
      parameters.bias_word = word + tile.words.begin;
      cells.push_back(cell);
    }
    if (layer.has_weights()) {
      View taps = stage.weights.Columns(
          layer.first_taps[tile.row_phase * stage.columns.spread + tile.column_phase],
          stage.rows.phase(tile.row_phase).kernel * stage.columns.phase(tile.column_phase).kernel);
      if (conv) parameters.depth = taps.channels = stage.Depth(all.size());
      const auto [word, cell] =
          conv ? chip_.conv_weights.Fetch(taps.Rows(channels.begin, channels.size()), stage.op)
               : chip_.alu_weights.Fetch(taps.Channels(channels.begin, channels.size()), stage.op);
      parameters.weights_word = word;
      parameters.weights_step = taps.width * target_.Words(taps.channels);
      cells.push_back(cell);
    }

    tasks_.Begin(chains_[index].work, stage.op);
    EmitWindow(stage, tile, parameters, frames_, target_, tasks_.instructions());
    for (const int cell : cells) tasks_.Access(cell, false);
    const Operand& input = stage.inputs[0];
    const int q = tile.first_row / stage.rows.spread;
    const Range window = stage.rows.Window({q, q + tile.rows}, tile.row_phase);
    for (int row = std::max(window.begin, 0);
         row < std::min(window.end, segment_.stores[input.store].height); ++row)
      Access(input, row, conv ? WordsOf(input) : tile.words, false);
    for (int i = 0; i < tile.rows; ++i)
      Access(stage.output, tile.first_row + i * stage.rows.spread, tile.words, true);
    tasks_.End();
  }

  const SegmentPlan& plan_;
  const Segment& segment_;
  Chip& chip_;
  TaskGraphBuilder& tasks_;
  const dpu::Target& target_;
  std::vector<Chains> chains_;               // Of each stage.
  std::vector<std::vector<RowState>> rows_;  // Of each store.

  // The present pass.
  int strip_ = 0;
  int first_channel_ = 0;
  Columns columns_;
  std::vector<Frame> frames_;
};

}  // namespace

TaskGraph MakeTasks(const Plan& plan, Storage& storage, Effort effort, const dpu::Target& target) {
  Chip chip(storage, effort, target);
  for (const SegmentPlan& segment : plan.segments) SegmentTasks(segment, chip).Run();
  return chip.tasks.Finish();
}

}  // namespace dpuforge::compiler
