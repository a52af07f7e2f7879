#include "compiler/lower/narrow_copies.h"

#include <algorithm>
#include <optional>
#include <span>

namespace dpuforge::compiler {
namespace {

constexpr int kMostRows = 4;   // Of the source, for one of the result.
constexpr int kMostWords = 2;  // Of a pixel of the source.

bool IsNarrowCopy(const Layer& layer, const dpu::Target& target) {
  if (layer.unit != Layer::Unit::kElew || layer.has_two_operands()) return false;
  const View& from = layer.inputs[0];
  return layer.rows == Axis() && layer.columns == Axis() && !layer.continues &&
         layer.save_mode == dpu::Save::Mode::kCopy && layer.write_shift >= 0 &&
         layer.stage.activation == dpu::Activation::kNone && layer.read_shifts[0] == 0 &&
         from.buffer != layer.output.buffer && from.height > 1 && from.width > 1 &&
         from.pixel_step > from.channels && from.pixel_step <= kMostWords * target.lanes;
}

bool AreAlike(const Layer& a, const Layer& b) {
  return a.inputs[0].HasGridOf(b.inputs[0]) && a.output.HasGridOf(b.output) &&
         a.write_shift == b.write_shift;
}

// The copies in the order of their outputs, if those lie side by side in one pixel.
std::optional<std::vector<Layer>> SideBySide(std::vector<Layer> copies) {
  std::ranges::sort(copies, {}, [](const Layer& copy) { return copy.output.offset; });
  const auto leave_gap = [](const Layer& a, const Layer& b) {
    return a.output.offset + a.output.channels != b.output.offset;
  };
  if (std::ranges::adjacent_find(copies, leave_gap) != copies.end()) return std::nullopt;
  return copies;
}

// With `rows` rows of the source for each of the copies' own.
std::optional<Layer> AsConvolution(std::span<const Layer> copies, int rows, Storage& storage) {
  View from = copies[0].inputs[0];
  View to = copies[0].output;
  to.channels =
      static_cast<int>(copies.back().output.offset - to.offset) + copies.back().output.channels;
  if (from.row_step % rows != 0 || from.row_step == 0 || to.channels > to.pixel_step)
    return std::nullopt;
  from.row_step /= rows;
  for (const Layer& copy : copies) from.offset = std::min(from.offset, copy.inputs[0].offset);
  int64_t last_row = 0;
  int64_t channels = 0;
  for (const Layer& copy : copies) {
    const int64_t distance = copy.inputs[0].offset - from.offset;
    last_row = std::max(last_row, distance / from.row_step);
    channels = std::max(channels, distance % from.row_step + copy.output.channels);
  }
  if (last_row != rows - 1 || channels > from.pixel_step) return std::nullopt;
  from.height *= rows;
  from.channels = static_cast<int>(channels);
  if (from.end() > storage.buffers()[from.buffer].bytes) return std::nullopt;

  std::vector<int8_t> weights(static_cast<size_t>(to.channels) * rows * from.channels);
  for (int64_t output = 0; const Layer& copy : copies) {
    const int64_t distance = copy.inputs[0].offset - from.offset;
    for (int c = 0; c < copy.output.channels; ++c, ++output)
      weights[(output * rows + distance / from.row_step) * channels + distance % from.row_step +
              c] = 1;
  }
  return Layer{.unit = Layer::Unit::kConv,
               .inputs = {from},
               .output = to,
               .rows = {.stride = rows, .phases = {{{rows, 0}}}},
               .weights = storage.AddKernels(weights, to.channels, rows),
               .biases = storage.AddConstant(std::vector<int8_t>(to.channels), 1, 1),
               .stage = {.shift_cut = copies[0].write_shift}};
}

}  // namespace

std::vector<Layer> JoinNarrowCopies(std::vector<Layer> layers, Storage& storage,
                                    const dpu::Target& target) {
  std::vector<Layer> joined;
  for (auto first = layers.begin(), end = first; first != layers.end(); first = end) {
    end = first + 1;
    while (end != layers.end() && IsNarrowCopy(end[-1], target) && IsNarrowCopy(*end, target) &&
           AreAlike(end[-1], *end))
      ++end;
    std::optional<Layer> convolution;
    const auto copies = end - first > 1 ? SideBySide({first, end}) : std::nullopt;
    for (int rows = 1; rows <= kMostRows && copies && !convolution; ++rows)
      convolution = AsConvolution(*copies, rows, storage);
    if (convolution) {
      convolution->op = end[-1].op;
      joined.push_back(std::move(*convolution));
    } else {
      std::move(first, end, std::back_inserter(joined));
    }
  }
  return joined;
}

}  // namespace dpuforge::compiler
