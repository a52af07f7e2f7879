// Single transfers and computations on virtual buffers, in an order that is correct one at a time.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "compiler/plan.h"

namespace dpuforge::compiler {

// Sets of banks that are allocated together.
enum class Ring : uint8_t { kInput, kOutput, kConvWeights, kAluWeights, kBiases };
inline constexpr int kRingCount = 5;

// The same words in every bank of a ring.
struct Buffer {
  Ring ring;
  int words;
  int first_task;
  int last_task;
};

struct Slot {
  int buffer;
  int bank = 0;  // Counted from the ring's first.
  int word = 0;  // Counted from the buffer's first.
};

// One row of a view, to or from one bank.
struct TransferTask {
  bool saves;
  Slot slot;
  View row;
};

// An input window. Its rows go round the banks, with a buffer for each lap.
struct WindowInput {
  std::vector<int> laps;
  int first_bank;
};

// The extent of a tile along one axis.
struct TileAxis {
  int outputs;
  int pad_before;
  int pad_after;
};

struct ComputeTask {
  const Layer* layer;
  std::vector<WindowInput> inputs;
  TileAxis rows;
  TileAxis columns;
  int channels;  // Of the input.
  int rows_per_bank;
  int row_words;
  Slot output;
  int output_words;  // Per pixel.
  std::optional<Slot> weights = std::nullopt;
  std::optional<Slot> biases = std::nullopt;
};

using Task = std::variant<TransferTask, ComputeTask>;

struct Schedule {
  std::vector<Buffer> buffers;  // In the order of their first tasks.
  std::vector<Task> tasks;
};

// Appends the tasks of one layer, which must outlive the schedule.
void ScheduleLayer(const Layer& layer, const Plan& plan, const dpu::Target& target,
                   Schedule& schedule);

}  // namespace dpuforge::compiler
