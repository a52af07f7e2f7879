// Rewrites the windows for which the plain instruction would have a form that AMD's compiler has
// not been seen to emit.
#include <utility>

#include "compiler/lower/lowering.h"
#include "dpu/forms.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

// A window of one column becomes one of a row, and that of a single pixel a copy.
void TurnMaxPool(Layer& layer) {
  if (layer.rows.phase(0).kernel == 1) {
    layer.unit = Unit::kElew;
    layer.mode = Layer().mode;
    return;
  }
  std::swap(layer.rows, layer.columns);
  layer.inputs[0] = layer.inputs[0].Transposed();
  layer.output = layer.output.Transposed();
}

// The taps that a phase keeps. A lone output with padding on both sides keeps only the real ones.
Range KeptTaps(const Axis& axis, int phase, int outputs, int extent) {
  const auto [kernel, pad] = axis.phase(phase);
  return outputs == 1 && axis.Overhangs(0, phase, extent) ? Range{pad, pad + extent}
                                                          : Range{0, kernel};
}

void DropPaddedTaps(Lowering& lowering, Layer& layer) {
  const View& from = layer.inputs[0];
  const View& to = layer.output;
  std::vector<int> taps;
  std::vector<int> first_taps;
  bool drops = false;
  for (int down = 0; down < layer.rows.spread; ++down) {
    for (int across = 0; across < layer.columns.spread; ++across) {
      const Range rows = KeptTaps(layer.rows, down, to.height, from.height);
      const Range columns = KeptTaps(layer.columns, across, to.width, from.width);
      const int first = layer.first_taps[first_taps.size()];
      drops = drops || rows.begin > 0 || columns.begin > 0;
      first_taps.push_back(static_cast<int>(taps.size()));
      for (int y = rows.begin; y < rows.end; ++y) {
        for (int x = columns.begin; x < columns.end; ++x)
          taps.push_back(first + y * layer.columns.phase(across).kernel + x);
      }
    }
  }
  if (!drops) return;
  layer.weights = lowering.SelectTaps(layer.weights, taps, true);
  layer.first_taps = first_taps;
  if (KeptTaps(layer.rows, 0, to.height, from.height).begin > 0)
    layer.rows = {.phases = {{{from.height, 0}}}};
  if (KeptTaps(layer.columns, 0, to.width, from.width).begin > 0)
    layer.columns = {.phases = {{{from.width, 0}}}};
}

// The planner sees to a kernel of 1, which it may be able to serve from the banks.
bool SkipsInputs(const Axis& axis, int outputs) {
  return outputs > 1 && axis.phase(0).kernel > 1 && axis.stride > axis.phase(0).kernel;
}

// The copies that close the gaps between the windows along an axis, whose stride becomes its
// kernel.
std::vector<AxisMove> CloseGaps(Axis& axis, int outputs, int extent) {
  if (!SkipsInputs(axis, outputs)) return {{.count = extent}};
  const auto [kernel, pad] = axis.phase(0);
  std::vector<AxisMove> moves;
  for (int offset = -pad; offset < kernel - pad; ++offset) {
    const int first = offset < 0 ? 1 : 0;
    const int end = std::min(outputs, CeilDiv(extent - offset, axis.stride));
    if (first >= end) continue;
    AxisMove& move = moves.emplace_back();
    move.count = end - first;
    move.from = first * axis.stride + offset;
    move.from_step = axis.stride;
    move.to = first * kernel + offset;
    move.to_step = kernel;
  }
  axis.stride = kernel;
  return moves;
}

void GatherWindows(Lowering& lowering, Layer& layer) {
  const View from = layer.inputs[0];
  const std::vector<AxisMove> down = CloseGaps(layer.rows, layer.output.height, from.height);
  const std::vector<AxisMove> across = CloseGaps(layer.columns, layer.output.width, from.width);
  const auto total = [](const std::vector<AxisMove>& moves) {
    int sum = 0;
    for (const AxisMove& move : moves) sum += move.count;
    return sum;
  };
  const View to = layer.inputs[0] = lowering.Temporary(total(down), total(across), from.channels);
  for (const AxisMove& y : down) {
    for (const AxisMove& x : across) {
      lowering.Copy(from.Rows(y.from, y.count, y.from_step).Columns(x.from, x.count, x.from_step),
                    to.Rows(y.to, y.count, y.to_step).Columns(x.to, x.count, x.to_step));
    }
  }
}

}  // namespace

void AddInAllowedForms(Lowering& lowering, Layer layer) {
  if (layer.unit == Unit::kConv) {
    DropPaddedTaps(lowering, layer);
    if (!MayEmit(lowering.target, dpu::Form::kStrideOverKernel) &&
        (SkipsInputs(layer.rows, layer.output.height) ||
         SkipsInputs(layer.columns, layer.output.width)))
      GatherWindows(lowering, layer);
  } else if (layer.mode == dpu::AluMode::kMaxPool && layer.columns.phase(0).kernel == 1 &&
             !MayEmit(lowering.target, dpu::Form::kMaxPoolColumn)) {
    TurnMaxPool(layer);
  }
  lowering.layers.push_back(std::move(layer));
}

}  // namespace dpuforge::compiler
