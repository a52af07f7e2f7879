#include "compiler/lower/windows.h"

#include <algorithm>

#include "op_registry/model/compiled_model.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

// Gives the layer the taps that its phases use, which follow each other in DDR.
void TakeTaps(Layer& layer, const Part& y, const Part& x, const Window& window,
              const std::vector<int>& stored_at) {
  Range taps;
  layer.first_taps.clear();
  for (int down = 0; down < y.axis.spread; ++down) {
    for (int across = 0; across < x.axis.spread; ++across) {
      const int first = stored_at[y.first_taps[down] * window.w.kernel + x.first_taps[across]];
      taps.Cover({first, first + y.axis.phase(down).kernel * x.axis.phase(across).kernel});
      layer.first_taps.push_back(first);
    }
  }
  layer.weights = layer.weights.Columns(taps.begin, taps.size());
  for (int& first : layer.first_taps) first -= taps.begin;
}

}  // namespace

std::vector<Part> PartsOf(const Window& window, const WindowAxis& axis) {
  const std::vector<WindowPiece> pieces = PiecesOf(window, axis);
  // Such a piece is a fill, or has to lose some of its taps.
  const auto is_special = [](const WindowPiece& piece) {
    const WindowAxis& a = piece.axis;
    return a.kernel == 0 || (a.output == 1 && a.pad_before > 0 && a.pad_after > 0);
  };
  if (window.transposed && std::ssize(pieces) == axis.stride && axis.stride <= kMaxPhases &&
      axis.output >= axis.stride && std::ranges::none_of(pieces, is_special)) {
    Part whole = {{0, 1, 0, 1, 0, axis.stride, axis}, {.spread = axis.stride}, {}};
    for (const WindowPiece& piece : pieces) {
      whole.axis.phases[piece.first_output] = {piece.axis.kernel,
                                               piece.axis.pad_before - piece.first_input};
      whole.first_taps.push_back(piece.first_tap);
    }
    return {whole};
  }
  std::vector<Part> parts;
  parts.reserve(pieces.size());
  for (const WindowPiece& piece : pieces) {
    parts.push_back(
        {piece,
         {.stride = piece.axis.stride, .phases = {{{piece.axis.kernel, piece.axis.pad_before}}}},
         {piece.first_tap}});
  }
  return parts;
}

std::vector<int8_t> BlankPixel(const Layer& layer, const Storage& storage) {
  const bool maximum = layer.unit == Unit::kAlu && layer.mode == dpu::AluMode::kMaxPool;
  std::vector<int8_t> pixel(layer.output.channels,
                            dpu::Requantize(maximum ? INT8_MIN : 0, layer.write_shift));
  for (int c = 0; layer.has_biases() && c < layer.output.channels; ++c)
    pixel[c] = layer.stage.Finish(0, storage.ConstantAt(layer.biases.At(0, 0, c)));
  return pixel;
}

void AddWindowed(Lowering& lowering, const Layer& whole, const Window& window, bool parcels) {
  const size_t first = lowering.layers.size();
  const std::vector<int> stored_at = InverseOrder(StoredTapOrder(window));
  const std::vector<Part> down = PartsOf(window, window.h);
  const std::vector<Part> across = PartsOf(window, window.w);
  for (int image = 0; image < whole.output.height / window.h.output; ++image) {
    for (const Part& y : down) {
      for (const Part& x : across) {
        const WindowPiece& h = y.piece;
        const WindowPiece& w = x.piece;
        const View to =
            whole.output
                .Rows(image * window.h.output + h.first_output, h.axis.output, h.output_step)
                .Columns(w.first_output, w.axis.output, w.output_step);
        if (h.axis.kernel == 0 || w.axis.kernel == 0) {
          lowering.Fill(to, BlankPixel(whole, lowering.storage));
          continue;
        }
        Layer layer = whole;
        layer.rows = y.axis;
        layer.columns = x.axis;
        layer.inputs = {
            whole.inputs[0]
                .Rows(image * window.h.input + h.first_input, h.axis.input, h.input_step)
                .Columns(w.first_input, w.axis.input, w.input_step)};
        layer.output = to;
        TakeTaps(layer, y, x, window, stored_at);
        AddInAllowedForms(lowering, std::move(layer));
      }
    }
  }
  if (parcels) lowering.Parcel(first);
}

}  // namespace dpuforge::compiler
