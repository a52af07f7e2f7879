// Lowers resizing.
#include "compiler/lower/lowering.h"
#include "op_registry/attributes.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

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

Rows ResizeRows() { return {{"upsample-fix", LowerUpsample}, {"downsample-fix", LowerNearest}}; }

}  // namespace dpuforge::compiler
