#include "compiler/lower/rewrites.h"

#include <algorithm>

#include "compiler/lower/windows.h"

namespace dpuforge::compiler {

bool IsPointwise(const Window& window) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           axis.input == axis.output;
  };
  return is_plain(window.h) && is_plain(window.w);
}

Convolution WithoutIdleTaps(Lowering& lowering, Convolution conv) {
  if (conv.window.transposed || NeedsFold(conv.window)) return conv;
  const auto used = [](const WindowAxis& a) {
    const Range taps = {std::max(CeilDiv(a.pad_before - (a.output - 1) * a.stride, a.dilation), 0),
                        std::min(CeilDiv(a.input + a.pad_before, a.dilation), a.kernel)};
    return a.dilation == 1 || taps.empty() ? Range{0, a.kernel} : taps;
  };
  const Range down = used(conv.window.h);
  const Range across = used(conv.window.w);
  if (down.size() * across.size() == conv.window.taps()) return conv;
  std::vector<int> taps;
  for (int y = down.begin; y < down.end; ++y) {
    for (int x = across.begin; x < across.end; ++x) taps.push_back(y * conv.window.w.kernel + x);
  }
  conv.kernels.stored = lowering.SelectTaps(conv.kernels.stored, taps, !conv.kernels.depthwise);
  for (const auto& [axis, kept] : {std::pair(&conv.window.h, down), {&conv.window.w, across}}) {
    axis->pad_before -= kept.begin * axis->dilation;
    axis->kernel = kept.size();
    if (axis->kernel == 1) axis->dilation = 1;
  }
  return conv;
}

std::optional<Convolution> ColumnAsRow(Convolution conv, const dpu::Target& target) {
  Window& window = conv.window;
  if (window.w.input > 1 || window.w.output > 1 || window.w.kernel > 1 ||
      window.w.pad_before != 0 || window.h.output < 2 * target.group_banks || IsPointwise(window)) {
    return std::nullopt;
  }
  const auto turn = [](View& view, int length) {
    const int images = view.height / length;
    view = view.Rows(0, length).Transposed();
    view.height = images;
    view.row_step = length * view.pixel_step;
  };
  turn(conv.whole.inputs[0], window.h.input);
  turn(conv.whole.output, window.h.output);
  window = {{}, window.h, window.transposed};
  return conv;
}

std::vector<Convolution> DilatedRowAsMaps(Lowering& lowering, const Convolution& conv) {
  std::vector<WindowPiece> pieces = PiecesOf(conv.window, conv.window.w);
  std::ranges::stable_sort(pieces, {}, &WindowPiece::first_output);
  const auto follows = [](const WindowPiece& a, const WindowPiece& b) {
    return b.first_output == a.first_output + 1 && b.axis.kernel == a.axis.kernel &&
           b.axis.output == a.axis.output &&
           (a.axis.kernel == 0 ||
            (b.first_input == a.first_input + 1 && b.axis.input == a.axis.input &&
             b.axis.pad_before == a.axis.pad_before));
  };
  std::vector<Convolution> maps;
  for (auto first = pieces.begin(), end = first; first != pieces.end(); first = end) {
    end = std::next(first);
    while (end != pieces.end() && follows(end[-1], *end)) ++end;
    const int width = static_cast<int>(end - first);
    for (int image = 0; image < conv.whole.output.height; ++image) {
      const auto as_map = [&](const View& row, int start, int height) {
        View map = row.Rows(image, 1).Columns(start, width);
        map.height = height;
        map.row_step = conv.window.w.dilation * row.pixel_step;
        return map;
      };
      const View to = as_map(conv.whole.output, first->first_output, first->axis.output);
      if (first->axis.kernel == 0) {
        lowering.Fill(to, BlankPixel(conv.whole, lowering.storage));
        continue;
      }
      Convolution& map = maps.emplace_back(conv);
      map.whole.inputs = {as_map(conv.whole.inputs[0], first->first_input, first->axis.input)};
      map.whole.output = to;
      map.window = {first->axis, {.input = width, .output = width}};
    }
  }
  return maps;
}

Convolution StorePadding(Lowering& lowering, Convolution conv) {
  const Window padded = WithStoredPadding(conv.window);
  const int top = padded.h.input - conv.window.h.input;
  const int left = padded.w.input - conv.window.w.input;
  if (top + left == 0) return conv;
  const View from = conv.whole.inputs[0];
  const int height = conv.window.h.input;
  const int images = from.height / height;
  conv.whole.inputs = {
      lowering.Temporary(images * (top + height), left + from.width, from.channels)};
  const std::vector<int8_t> zeros(from.channels);
  for (int image = 0; image < images; ++image) {
    const View to = conv.whole.inputs[0].Rows(image * (top + height), top + height);
    if (top > 0) lowering.Fill(to.Rows(0, top), zeros);
    if (left > 0) lowering.Fill(to.Rows(top, height).Columns(0, left), zeros);
    lowering.Copy(from.Rows(image * height, height),
                  to.Rows(top, height).Columns(left, from.width));
  }
  conv.window = padded;
  return conv;
}

Convolution PhasesAsGroups(Storage& storage, Convolution conv, int phases) {
  const auto repeated = [&](const View& view) {
    std::vector<int8_t> values;
    for (int i = 0; i < phases; ++i) storage.CopyValues(view, values);
    return values;
  };
  const View weights = conv.kernels.stored;
  conv.kernels = {storage.AddKernels(repeated(weights), phases * weights.height, weights.width),
                  phases};
  conv.whole.biases = storage.AddConstant(repeated(conv.whole.biases), 1, 1);
  conv.whole.inputs[0] = conv.whole.inputs[0].WithPixelsJoined(phases);
  conv.whole.output = conv.whole.output.WithPixelsJoined(phases);
  WindowAxis& axis = conv.window.w;
  for (int* length : {&axis.dilation, &axis.pad_before, &axis.input, &axis.output})
    *length /= phases;
  return conv;
}

}  // namespace dpuforge::compiler
