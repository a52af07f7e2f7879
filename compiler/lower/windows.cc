// Lowers convolutions and resizing.
#include <algorithm>

#include "compiler/lower/lowering.h"
#include "op_registry/attributes.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/model/compiled_model.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

// What one layer does of a window, along one axis.
struct Part {
  WindowPiece piece;
  Axis axis;
  std::vector<int> first_taps;  // Of each phase, in the op's kernel.
};

// The phases of a transposed convolution share one layer, so that its input is read once and its
// rows are whole when they leave the chip.
std::vector<Part> PartsOf(const Window& window, const WindowAxis& axis) {
  const std::vector<WindowPiece> pieces = PiecesOf(window, axis);
  // Such a piece is a fill, or has to lose some of its taps.
  const auto is_special = [](const WindowPiece& piece) {
    const WindowAxis& a = piece.axis;
    return a.kernel == 0 || (a.output == 1 && a.pad_before > 0 && a.pad_after > 0);
  };
  if (window.transposed && std::ssize(pieces) == axis.stride && axis.stride <= kMaxPhases &&
      axis.output >= axis.stride && std::ranges::none_of(pieces, is_special)) {
    Part whole = {{0, 1, 0, 1, 0, axis}, {.spread = axis.stride}, {}};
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

// What an output that sees only padding comes to.
std::vector<int8_t> BlankPixel(const Layer& layer, const Storage& storage) {
  const bool maximum = layer.unit == Unit::kAlu && layer.mode == dpu::AluMode::kMaxPool;
  std::vector<int8_t> pixel(layer.output.channels,
                            dpu::Requantize(maximum ? INT8_MIN : 0, layer.write_shift));
  for (int c = 0; layer.has_biases() && c < layer.output.channels; ++c)
    pixel[c] = layer.stage.Finish(0, storage.ConstantAt(layer.biases.At(0, 0, c)));
  return pixel;
}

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

void AddWindowed(Lowering& lowering, const Layer& whole, const Window& window) {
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
}

namespace {

// Each pixel's channels are read as a map that one kernel covers.
void AddFolded(Lowering& lowering, const Layer& whole, const xir::Shape& folded) {
  const View& from = whole.inputs[0];
  for (int row = 0; row < from.height; ++row) {
    for (int column = 0; column < from.width; ++column) {
      Layer& layer = lowering.layers.emplace_back(whole);
      layer.rows.phases[0].kernel = folded[0];
      layer.columns.phases[0].kernel = folded[1];
      layer.inputs = {{from.buffer, from.At(row, column, 0), folded[0], folded[1], folded[2],
                       int64_t{folded[1]} * folded[2], folded[2]}};
      layer.output = whole.output.Rows(row, 1).Columns(column, 1);
      layer.weights.width = folded[0] * folded[1];
      layer.weights.pixel_step = layer.weights.channels = folded[2];
    }
  }
}

void AddConvolution(Lowering& lowering, const Layer& whole, const Window& window) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           axis.input == axis.output;
  };
  if (!is_plain(window.h) || !is_plain(window.w)) return AddWindowed(lowering, whole, window);
  // All the images at once.
  for (const auto& [from, to] : lowering.InSeveralRows(whole.inputs[0], whole.output)) {
    Layer& layer = lowering.layers.emplace_back(whole);
    layer.inputs = {from};
    layer.output = to;
  }
}

// Groups that leave most lanes idle are joined, with zero weights between them.
int GroupsPerLayer(const ConvShape& conv, const dpu::Target& target) {
  const int taps = conv.window.taps();
  int best = 1;
  int64_t least = INT64_MAX;
  for (int count = 1; count <= std::min(conv.groups, 4 * target.lanes); ++count) {
    const int64_t in = target.Words(count * conv.group_inputs());
    const int64_t out = target.Words(count * conv.group_outputs());
    if (count > 1 && (in > dpu::kMaxPixelWords || in * taps > dpu::kBankWords)) break;
    // For a column of a band: its steps of CONV, and its words to load and to save.
    const int64_t cycles =
        CeilDiv(conv.groups, count) * (in * out * taps + (in + out) * target.group_banks);
    if (cycles >= least) continue;
    least = cycles;
    best = count;
  }
  return best;
}

View BlockDiagonal(Lowering& lowering, const View& weights, int groups) {
  if (groups == 1) return weights;
  const int outputs = weights.height / groups;
  std::vector<int8_t> values;
  for (int o = 0; o < weights.height; ++o) {
    for (int tap = 0; tap < weights.width; ++tap) {
      for (int c = 0; c < groups * weights.channels; ++c) {
        values.push_back(c / weights.channels == o / outputs
                             ? lowering.storage.ConstantAt(weights.At(o, tap, c % weights.channels))
                             : int8_t{0});
      }
    }
  }
  return lowering.storage.AddKernels(values, weights.height, weights.width);
}

void AddGroups(Lowering& lowering, const Layer& whole, const ConvShape& conv) {
  const int step = GroupsPerLayer(conv, lowering.target);
  for (int group = 0; group < conv.groups; group += step) {
    const int count = std::min(step, conv.groups - group);
    const Range outputs = {group * conv.group_outputs(), (group + count) * conv.group_outputs()};
    Layer layer = whole;
    layer.inputs = {
        whole.inputs[0].Channels(group * conv.group_inputs(), count * conv.group_inputs())};
    layer.output = whole.output.Channels(outputs.begin, outputs.size());
    layer.weights =
        BlockDiagonal(lowering, whole.weights.Rows(outputs.begin, outputs.size()), count);
    layer.biases = whole.biases.Channels(outputs.begin, outputs.size());
    AddConvolution(lowering, layer, conv.window);
  }
}

// With a channel multiplier, each input channel is first repeated.
void AddDepthwise(Lowering& lowering, Layer whole, const ConvShape& conv) {
  if (const int multiplier = conv.group_outputs(); multiplier > 1) {
    std::vector<int> sources(conv.out_channels);
    for (int o = 0; o < conv.out_channels; ++o) sources[o] = o / multiplier;
    std::vector<int8_t> weights;
    for (int tap = 0; tap < whole.weights.width; ++tap) {
      for (int o = 0; o < conv.out_channels; ++o)
        weights.push_back(
            lowering.storage.ConstantAt(whole.weights.At(o % multiplier, tap, sources[o])));
    }
    const View from = whole.inputs[0];
    whole.inputs = {lowering.Temporary(from.height, from.width, conv.out_channels)};
    whole.weights = lowering.storage.AddConstant(weights, 1, whole.weights.width);
    lowering.Select(from, whole.inputs[0], sources);
  }
  AddWindowed(lowering, whole, conv.window);
}

// A map with its outermost pixels repeated once all round.
View WithEdges(Lowering& lowering, const View& from) {
  const View padded = lowering.Temporary(from.height + 2, from.width + 2, from.channels);
  const auto runs = [](int extent) {
    return std::array<AxisMove, 3>{
        {{.count = extent, .to = 1}, {}, {.from = extent - 1, .to = extent + 1}}};
  };
  for (const AxisMove& y : runs(from.height)) {
    for (const AxisMove& x : runs(from.width)) {
      lowering.Copy(from.Rows(y.from, y.count).Columns(x.from, x.count),
                    padded.Rows(y.to, y.count).Columns(x.to, x.count));
    }
  }
  return padded;
}

void LowerConvolution(Lowering& lowering) {
  const ConvShape conv = ReadConvShape(lowering.op);
  const ConvArithmetic arithmetic = ConvArithmeticOf(lowering.op);
  const Storage::Parameters& parameters = lowering.storage.ParametersOf(lowering.op);
  const View to = lowering.output();
  const Layer whole = {.unit = conv.depthwise ? Unit::kAlu : Unit::kConv,
                       .inputs = {lowering.input()},
                       .output = arithmetic.gate ? lowering.TemporaryLike(to) : to,
                       .weights = parameters.weights,
                       .biases = parameters.biases,
                       .stage = arithmetic.stage};
  if (conv.depthwise) {
    AddDepthwise(lowering, whole, conv);
  } else if (const auto folded = FoldedInput(conv, lowering.target)) {
    AddFolded(lowering, whole, *folded);
  } else {
    AddGroups(lowering, whole, conv);
  }
  if (!arithmetic.gate) return;
  const HardGate& gate = *arithmetic.gate;
  const View sigmoid = gate.swish_shift ? lowering.TemporaryLike(to) : to;
  lowering.HardSigmoid(whole.output, sigmoid, gate.input_position, gate.sigmoid_shift);
  if (!gate.swish_shift) return;
  lowering.layers.push_back({.inputs = {whole.output, sigmoid},
                             .output = to,
                             .multiply = true,
                             .write_shift = *gate.swish_shift});
}

// Each phase is a 2x2 depthwise convolution.
void LowerBilinear(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  const BilinearTaps down = BilinearTapsOf(op, 1);
  const BilinearTaps across = BilinearTapsOf(op, 2);
  const auto axis = [](const BilinearTaps& taps) {
    Axis result = {.spread = static_cast<int>(taps.phases.size())};
    for (int i = 0; i < result.spread; ++i) result.phases[i] = {2, -1 - taps.phases[i].offset};
    return result;
  };
  const int channels = op.shape()[3];
  Layer layer = {.unit = Unit::kAlu,
                 .rows = axis(down),
                 .columns = axis(across),
                 .first_taps = {},
                 .biases = lowering.Zeros(channels),
                 .stage = {.shift_cut = down.shift + across.shift + RescaleShift(op.input(), op)}};
  std::vector<int8_t> weights;
  for (const BilinearTaps::Phase& y : down.phases) {
    for (const BilinearTaps::Phase& x : across.phases) {
      layer.first_taps.push_back(static_cast<int>(weights.size()) / channels);
      for (int tap = 0; tap < 4; ++tap)
        weights.insert(weights.end(), channels,
                       static_cast<int8_t>(y.weights[tap / 2] * x.weights[tap % 2]));
    }
  }
  layer.weights =
      lowering.storage.AddConstant(weights, 1, static_cast<int>(weights.size()) / channels);
  const int height = op.input().shape()[1];
  for (int image = 0; image < op.shape()[0]; ++image) {
    layer.inputs = {WithEdges(lowering, lowering.input().Rows(image * height, height))};
    layer.output = lowering.output().Rows(image * op.shape()[1], op.shape()[1]);
    lowering.layers.push_back(layer);
  }
}

void LowerNearest(Lowering& lowering) {
  const View from = lowering.input();
  const View to = lowering.output();
  const auto axis = [](int in, int out) {
    return out > in ? Axis{.spread = out / in} : Axis{.stride = in / out};
  };
  lowering.layers.push_back({.inputs = {from},
                             .output = to,
                             .rows = axis(from.height, to.height),
                             .columns = axis(from.width, to.width),
                             .write_shift = RescaleShift(lowering.op.input(), lowering.op)});
}

void LowerUpsample(Lowering& lowering) {
  (ResizeModeOf(lowering.op).nearest ? LowerNearest : LowerBilinear)(lowering);
}

}  // namespace

Rows WindowRows() {
  return {{"conv2d-fix", LowerConvolution},
          {"depthwise-conv2d-fix", LowerConvolution},
          {"transposed-conv2d-fix", LowerConvolution},
          {"transposed-depthwise-conv2d-fix", LowerConvolution},
          {"upsample-fix", LowerUpsample},
          {"downsample-fix", LowerNearest}};
}

}  // namespace dpuforge::compiler
