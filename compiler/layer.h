// The compiler's first stage: work that one engine can do, between places in DDR.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dpu/operation.h"
#include "op_registry/window.h"

namespace dpuforge::compiler {

// AMD's use of the base-address registers, which its runtime's zero-copy buffers rely on.
enum Region : uint8_t { kConstants, kWorkspace, kInputs, kOutputs, kUsedRegions };

// A map in DDR whose channels are contiguous. Slices, dilation, upsampling and concatenation are
// all other views of the same bytes.
struct View {
  int region = 0;
  int64_t offset = 0;
  int height = 1;
  int width = 1;
  int channels = 1;
  int64_t row_step = 0;
  int64_t pixel_step = 0;

  [[nodiscard]] int64_t At(int row, int column, int channel) const {
    return offset + row * row_step + column * pixel_step + channel;
  }

  [[nodiscard]] View Rows(int first, int count, int step = 1) const {
    return {region, At(first, 0, 0), count, width, channels, row_step * step, pixel_step};
  }
  [[nodiscard]] View Columns(int first, int count, int step = 1) const {
    return {region, At(0, first, 0), height, count, channels, row_step, pixel_step * step};
  }
  [[nodiscard]] View Channels(int first, int count) const {
    return {region, At(0, 0, first), height, width, count, row_step, pixel_step};
  }
};

struct Layer {
  enum class Unit : uint8_t { kConv, kAlu, kElew };

  std::string name;
  Unit unit = Unit::kElew;
  std::vector<View> inputs = {};
  View output = {};
  WindowAxis rows = {};  // Neither is dilated.
  WindowAxis columns = {};

  // CONV: a row for each output channel and a pixel for each tap. Depthwise: the taps in one row.
  View weights = {};
  View biases = {};

  // The fields of the instructions; each unit reads its own.
  dpu::OutputStage stage = {};
  dpu::AluMode mode = dpu::AluMode::kDepthwise;
  int multiplier = 0;
  bool multiply = false;
  std::vector<int> read_shifts = {};
  int write_shift = 0;  // To the right.

  [[nodiscard]] int taps() const { return rows.kernel * columns.kernel; }
  [[nodiscard]] bool has_weights() const {
    return unit == Unit::kConv || (unit == Unit::kAlu && mode == dpu::AluMode::kDepthwise);
  }
};

}  // namespace dpuforge::compiler
