// The compiler's first stage: work that one engine can do, between places in DDR.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/math.h"
#include "dpu/operation.h"
#include "op_registry/int8/pieces.h"

namespace dpuforge::compiler {

struct Range {
  int begin = 0;
  int end = 0;

  [[nodiscard]] int size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return end <= begin; }
  [[nodiscard]] bool Overlaps(Range other) const { return begin < other.end && other.begin < end; }
  // Grows until it holds `other` too.
  void Cover(Range other) {
    if (other.empty()) return;
    *this = empty() ? other : Range{std::min(begin, other.begin), std::max(end, other.end)};
  }
  bool operator==(const Range&) const = default;
};

inline constexpr int kConstantBuffer = 0;
inline constexpr int64_t kAlignment = 16;  // Of buffers and constants: the memory port's width.

inline constexpr int kMaxLength = 512;  // The longest row that AMD's compiler is seen to compute.
inline constexpr int kMaxJump = 1024;   // The narrowest of the fields that step between pixels.

// A map in a DDR buffer, with contiguous channels. Slices, dilation, concatenation and broadcasting
// are all other views of the same bytes. No step is negative.
struct View {
  int buffer = kConstantBuffer;
  int64_t offset = 0;
  int height = 1;
  int width = 1;
  int channels = 1;
  int64_t row_step = 0;
  int64_t pixel_step = 0;

  [[nodiscard]] int64_t At(int row, int column, int channel) const {
    return offset + row * row_step + column * pixel_step + channel;
  }
  // The offset after its last byte.
  [[nodiscard]] int64_t end() const { return At(height - 1, width - 1, channels); }

  [[nodiscard]] View Rows(int first, int count, int step = 1) const {
    return {buffer, At(first, 0, 0), count, width, channels, row_step * step, pixel_step};
  }
  [[nodiscard]] View Columns(int first, int count, int step = 1) const {
    return {buffer, At(0, first, 0), height, count, channels, row_step, pixel_step * step};
  }
  [[nodiscard]] View Channels(int first, int count) const {
    return {buffer, At(0, 0, first), height, width, count, row_step, pixel_step};
  }
  [[nodiscard]] View Transposed() const {
    return {buffer, offset, width, height, channels, pixel_step, row_step};
  }
  // Its rows must be dense, unless `pixels` is 1. What is left of a row is dropped.
  [[nodiscard]] View WithPixelsJoined(int pixels) const {
    return {buffer,
            offset,
            height,
            width / pixels,
            channels * pixels,
            row_step,
            pixels > 1 ? int64_t{channels} * pixels : pixel_step};
  }

  [[nodiscard]] bool has_dense_rows() const { return width == 1 || pixel_step == channels; }
  // Whether the two differ at most by an offset and in their channels.
  [[nodiscard]] bool HasGridOf(const View& other) const {
    return buffer == other.buffer && height == other.height && width == other.width &&
           (height == 1 || row_step == other.row_step) &&
           (width == 1 || pixel_step == other.pixel_step);
  }
  bool operator==(const View& other) const {
    return HasGridOf(other) && offset == other.offset && channels == other.channels;
  }
};

// How outputs depend on inputs along rows or columns. Output `q * spread + i` belongs to phase i,
// and reads `kernel` inputs from `q * stride - pad` on, of which at least one is not padding.
struct Axis {
  struct Phase {
    int kernel = 1;
    int pad = 0;
    bool operator==(const Phase&) const = default;
  };

  int stride = 1;
  int spread = 1;
  std::array<Phase, kMaxPhases> phases = {};  // A copy may have more, all alike.

  [[nodiscard]] const Phase& phase(int index) const { return phases[index % kMaxPhases]; }
  // The values of q for which `outputs` has an output of one phase.
  [[nodiscard]] Range OfPhase(Range outputs, int index) const {
    return {CeilDiv(outputs.begin - index, spread), CeilDiv(outputs.end - index, spread)};
  }
  // The inputs under those, with the padding.
  [[nodiscard]] Range Window(Range q, int index) const {
    return {q.begin * stride - phase(index).pad,
            (q.end - 1) * stride - phase(index).pad + phase(index).kernel};
  }
  // The real inputs, of `extent`, that `outputs` read.
  [[nodiscard]] Range Inputs(Range outputs, int extent) const;

  // Whether the window of one output reaches past both ends of the input.
  [[nodiscard]] bool Overhangs(int q, int index, int extent) const {
    const Range window = Window({q, q + 1}, index);
    return window.begin < 0 && window.end > extent;
  }

  bool operator==(const Axis&) const = default;
};

struct Parcels;

struct Layer {
  enum class Unit : uint8_t { kConv, kAlu, kElew };

  int op = 0;  // The index in its subgraph of the op that it is part of.
  Unit unit = Unit::kElew;
  std::vector<View> inputs = {};  // Only an ELEW has two.
  View output = {};
  Axis rows = {};
  Axis columns = {};

  // CONV: a row for each output channel and a pixel for each tap. ALU: the taps in one row.
  View weights = {};
  std::vector<int> first_taps = {0};  // Of each row phase and column phase, in that order.
  View biases = {};
  // Of a CONV whose channels form groups of so many, in whole words. Each reads only its own.
  int group_channels = 0;
  // With these, the input and the output are only the spans of DDR in which the parcels lie, and
  // the axes give only the kernel and the stride.
  std::shared_ptr<const Parcels> parcels = nullptr;

  // The fields of the instructions; each unit reads its own. Shifts are to the right.
  dpu::OutputStage stage = {};
  dpu::AluMode mode = dpu::AluMode::kDepthwise;
  int multiplier = 0;
  bool multiply = false;
  std::array<int, 2> read_shifts = {};
  int write_shift = 0;
  int negative_shift = 0;
  dpu::Save::Mode save_mode = dpu::Save::Mode::kCopy;  // The others leave one byte a pixel.

  bool alone = false;  // One of so many pieces of its op that fusing them is not worth a search.
  bool continues = false;  // It belongs in one segment with the layer before it.
  // It has one weight for each channel, which CONV can apply too, as a diagonal matrix. Lowering
  // gives it to the ALU, and the planner may move it.
  bool is_ramp = false;

  [[nodiscard]] bool has_two_operands() const { return inputs.size() == 2; }
  [[nodiscard]] bool mixes_channels() const {
    return unit == Unit::kConv && !is_ramp && group_channels == 0;
  }
  [[nodiscard]] int channels() const {
    return save_mode == dpu::Save::Mode::kCopy ? output.channels : inputs[0].channels;
  }
  [[nodiscard]] bool has_biases() const {
    return unit == Unit::kConv || (unit == Unit::kAlu && mode == dpu::AluMode::kDepthwise);
  }
  [[nodiscard]] bool has_weights() const {
    return has_biases() || (unit == Unit::kAlu && (mode == dpu::AluMode::kDepthwiseNoBias ||
                                                   mode == dpu::AluMode::kPrelu));
  }
};

// Whether LOAD should pack a whole kernel row into each pixel, which is called channel
// augmentation. The map's rows must be dense.
[[nodiscard]] bool CanAugment(const Axis& columns, int channels, const dpu::Target& target);

[[nodiscard]] bool ConvCanApply(dpu::Activation activation, const dpu::Target& target);

// The same work as layers of one output row and one phase each. These fit the banks whatever the
// window's height and stride.
[[nodiscard]] std::vector<Layer> RowByRow(const Layer& layer);

}  // namespace dpuforge::compiler
