#include "compiler/tasks.h"

#include <algorithm>
#include <map>

#include "base/math.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

// Some consecutive outputs along one axis, and the input that they read.
struct Span {
  Span(const WindowAxis& axis, int index, int size) : first_output(index * size) {
    tile.outputs = std::min(size, axis.output - first_output);
    start = first_output * axis.stride;
    end = start + (tile.outputs - 1) * axis.stride + axis.kernel;
    tile.pad_before = std::max(0, axis.pad_before - start);
    tile.pad_after = std::max(0, end - axis.pad_before - axis.input);
  }
  [[nodiscard]] int real() const { return end - start - tile.pad_before - tile.pad_after; }

  int first_output;
  TileAxis tile = {};
  int start;  // Both count the padding.
  int end;
};

struct Tile {
  int chunk;
  int strip;
  int band;
};

class LayerScheduler {
 public:
  LayerScheduler(const Layer& layer, const Plan& plan, const dpu::Target& target,
                 Schedule& schedule)
      : layer_(layer),
        plan_(plan),
        target_(target),
        schedule_(schedule),
        conv_(layer.unit == Unit::kConv) {}

  void Run() {
    const int chunks = CeilDiv(target_.Words(layer_.output.channels), plan_.chunk_words);
    const int bands = CeilDiv(layer_.rows.output, plan_.band_rows);
    const int places = bands * CeilDiv(layer_.columns.output, plan_.strip_columns);
    for (int64_t i = 0; i < int64_t{chunks} * places; ++i) {
      const int place = static_cast<int>(plan_.chunks_innermost ? i / chunks : i % places);
      AddTile({static_cast<int>(plan_.chunks_innermost ? i % chunks : i / places), place / bands,
               place % bands});
    }
  }

 private:
  int NewBuffer(Ring ring, int words) {
    const int now = static_cast<int>(schedule_.tasks.size());
    schedule_.buffers.push_back({ring, words, now, now});
    return static_cast<int>(schedule_.buffers.size()) - 1;
  }

  void Touch(int buffer) {
    schedule_.buffers[buffer].last_task = static_cast<int>(schedule_.tasks.size());
  }

  void Transfer(bool saves, const Slot& slot, const View& row) {
    Touch(slot.buffer);
    schedule_.tasks.emplace_back(TransferTask{saves, slot, row});
  }

  void Compute(ComputeTask task) {
    for (const WindowInput& input : task.inputs) {
      for (const int lap : input.laps) Touch(lap);
    }
    for (const std::optional<Slot>& slot :
         {std::optional(task.output), task.weights, task.biases}) {
      if (slot) Touch(slot->buffer);
    }
    schedule_.tasks.emplace_back(std::move(task));
  }

  // Drops what the next tile cannot use.
  void Forget(const Tile& next) {
    if (next.chunk != last_.chunk) {
      weights_.clear();
      biases_.reset();
    }
    const bool same_input =
        next.chunk == last_.chunk || (conv_ && (plan_.keep_input || plan_.chunks_innermost));
    if (!same_input || next.strip != last_.strip ||
        (next.band != last_.band && !plan_.share_rows)) {
      laps_.clear();
      loaded_until_ = 0;
    }
    last_ = next;
  }

  // Brings in the rows of the window that are not on chip yet.
  std::vector<WindowInput> LoadWindows(const Span& rows, const Span& columns, int first_channel,
                                       int channels) {
    const int origin = plan_.share_rows ? 0 : rows.start;
    const int lap_rows = plan_.rows_per_bank * target_.group_banks;
    const int row_words = columns.real() * target_.Words(channels);
    const int first_column = columns.start + columns.tile.pad_before - layer_.columns.pad_before;
    std::vector<WindowInput> windows(
        layer_.inputs.size(),
        {{}, (rows.start - origin) / plan_.rows_per_bank % target_.group_banks});
    for (int y = rows.start; y < rows.end; ++y) {
      const int slot = y - origin;
      const bool needed = y >= std::max(loaded_until_, rows.start + rows.tile.pad_before) &&
                          y < rows.end - rows.tile.pad_after &&
                          y % layer_.rows.stride < layer_.rows.kernel;
      for (size_t k = 0; k < windows.size(); ++k) {
        const auto [lap, is_new] = laps_.try_emplace({k, slot / lap_rows});
        if (is_new) lap->second = NewBuffer(Ring::kInput, plan_.rows_per_bank * row_words);
        if (y == rows.start || slot % lap_rows == 0) windows[k].laps.push_back(lap->second);
        if (!needed) continue;
        Transfer(false,
                 {lap->second, slot % lap_rows / plan_.rows_per_bank,
                  slot % plan_.rows_per_bank * row_words},
                 layer_.inputs[k]
                     .Rows(y - layer_.rows.pad_before, 1)
                     .Columns(first_column, columns.real())
                     .Channels(first_channel, channels));
      }
    }
    loaded_until_ = std::max(loaded_until_, rows.end);
    return windows;
  }

  // `block` counts from the chunk's first; a depthwise layer's chunk is one block.
  Slot LoadWeights(size_t block, int first_channel, int channels) {
    if (block < weights_.size()) return weights_[block];
    const View& weights = layer_.weights;
    if (conv_) {
      const int buffer =
          NewBuffer(Ring::kConvWeights, weights.width * target_.Words(weights.channels));
      for (int lane = 0; lane < channels; ++lane)
        Transfer(false, {buffer, lane}, weights.Rows(first_channel + lane, 1));
      return weights_.emplace_back(Slot{buffer});
    }
    const Slot slot = {NewBuffer(Ring::kAluWeights, weights.width * target_.Words(channels))};
    Transfer(false, slot, weights.Channels(first_channel, channels));
    return weights_.emplace_back(slot);
  }

  void AddTile(const Tile& tile) {
    Forget(tile);
    const Span rows(layer_.rows, tile.band, plan_.band_rows);
    const Span columns(layer_.columns, tile.strip, plan_.strip_columns);
    const int lanes = target_.lanes;
    const int first = tile.chunk * plan_.chunk_words * lanes;
    const int channels = std::min(plan_.chunk_words * lanes, layer_.output.channels - first);
    const int words = target_.Words(channels);
    const int block_channels = conv_ ? lanes : channels;
    const auto weights_of = [&](int block) {
      return LoadWeights(block, first + block * lanes,
                         std::min(block_channels, channels - block * lanes));
    };

    // Parameters come first: they can load while the layer before is still saving this one's input.
    if (layer_.has_weights() && !biases_) {
      biases_ = Slot{NewBuffer(Ring::kBiases, words)};
      Transfer(false, *biases_, layer_.biases.Channels(first, channels));
      weights_of(0);
    }
    const int input_channels = conv_ ? layer_.inputs[0].channels : channels;
    ComputeTask task = {.layer = &layer_,
                        .inputs = LoadWindows(rows, columns, conv_ ? 0 : first, input_channels),
                        .rows = rows.tile,
                        .columns = columns.tile,
                        .channels = input_channels,
                        .rows_per_bank = plan_.rows_per_bank,
                        .row_words = columns.real() * target_.Words(input_channels),
                        .output = {NewBuffer(Ring::kOutput, columns.tile.outputs * words)},
                        .output_words = words};
    for (int block = 0; block < (conv_ ? words : 1); ++block) {
      task.output.word = block;
      if (biases_) {
        task.weights = weights_of(block);
        task.biases = Slot{.buffer = biases_->buffer, .word = block};
      }
      Compute(task);
    }
    const View result =
        layer_.output.Columns(columns.first_output, columns.tile.outputs).Channels(first, channels);
    for (int row = 0; row < rows.tile.outputs; ++row)
      Transfer(true, {task.output.buffer, row}, result.Rows(rows.first_output + row, 1));
  }

  const Layer& layer_;
  const Plan& plan_;
  const dpu::Target& target_;
  Schedule& schedule_;
  bool conv_;

  // What is on chip.
  Tile last_ = {-1, -1, -1};
  std::map<std::pair<size_t, int>, int> laps_;  // By input and lap.
  int loaded_until_ = 0;
  std::vector<Slot> weights_;
  std::optional<Slot> biases_;
};

}  // namespace

void ScheduleLayer(const Layer& layer, const Plan& plan, const dpu::Target& target,
                   Schedule& schedule) {
  LayerScheduler(layer, plan, target, schedule).Run();
}

}  // namespace dpuforge::compiler
