// Prepares an int8 convolution for vector code, whatever the instruction set.
//
// The input is widened to int16 with its zero padding written out, so that a window is a few
// contiguous runs and no kernel tests a border.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dpu/arithmetic.h"
#include "op_registry/op_def.h"
#include "op_registry/window.h"

namespace dpuforge::runtime {

inline constexpr int kBlockChannels = 16;  // Output channels that are computed together.

// A block's sums lie in two vectors of eight. This is a channel's place among them, chosen so that
// packing the two into int16 restores the order.
constexpr int BlockSlot(int channel) {
  return (channel & 3) | (channel & 4) << 1 | (channel & 8) >> 1;
}

// A contiguous part of every window, in int16 values.
struct Run {
  int offset;
  int length;  // Even; an extra value has zero weights.
};

struct ConvPhase {
  std::vector<int> windows;  // For each output pixel: where its window starts,
  std::vector<int> outputs;  // and where it lies in the result.
  // A depthwise convolution has one run for each tap, and an even number of them.
  std::vector<Run> runs;
  // For each block: pairs of consecutive weights, for each slot.
  std::vector<int16_t> weights;
  size_t block_weights = 0;
};

struct ConvBlock {
  int first_input;  // Channel.
  int first_output;
  int outputs;
};

class ConvLayout {
 public:
  // Nothing if the weights are not constant, or if a sum or an offset could overflow 32 bits.
  static std::optional<ConvLayout> Of(const xir::Op& op);

  ConvShape conv;
  dpu::OutputStage stage;
  std::vector<ConvBlock> blocks;
  std::vector<int32_t> biases;  // Shifted, for each slot of each block.
  std::vector<ConvPhase> phases;

  // The result belongs to the calling thread, and holds until that thread's next call.
  [[nodiscard]] const int16_t* Widen(const int8_t* input, ThreadPool& pool) const;

 private:
  struct PaddedAxis {
    int before;
    int64_t extent;
  };

  ConvLayout(const ConvShape& shape, const dpu::OutputStage& output_stage);
  [[nodiscard]] int64_t padded_values() const {
    return conv.batch * rows_.extent * columns_.extent * conv.in_channels;
  }
  void AddPhase(const Phase& rows, const Phase& columns, const int8_t* weights);

  PaddedAxis rows_;
  PaddedAxis columns_;
};

}  // namespace dpuforge::runtime
