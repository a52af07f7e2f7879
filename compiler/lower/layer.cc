#include "compiler/lower/layer.h"

#include "dpu/forms.h"

namespace dpuforge::compiler {

Range Axis::Inputs(Range outputs, int extent) const {
  Range inputs;
  // The planner spends much of its time here, so the usual case is spared the divisions.
  if (spread == 1 && !outputs.empty()) inputs = Window(outputs, 0);
  for (int index = 0; spread > 1 && index < spread; ++index) {
    const Range q = OfPhase(outputs, index);
    if (!q.empty()) inputs.Cover(Window(q, index));
  }
  return {std::max(inputs.begin, 0), std::min(inputs.end, extent)};
}

bool CanAugment(const Axis& columns, int channels, const dpu::Target& target) {
  const auto [kernel, pad] = columns.phase(0);
  for (int index = 1; index < columns.spread; ++index) {
    if (columns.phase(index) != columns.phase(0)) return false;
  }
  return target.channel_augmentation && pad >= 0 && columns.stride <= kernel &&
         kernel <= dpu::kMaxConvKernel && kernel * channels <= 2 * target.lanes &&
         target.Words(kernel * channels) < kernel * target.Words(channels);
}

bool ConvCanApply(dpu::Activation activation, const dpu::Target& target) {
  return (activation != dpu::Activation::kLeakyRelu || target.conv_leaky_relu) &&
         (activation != dpu::Activation::kRelu6 || MayEmit(target, dpu::Form::kConvRelu6));
}

std::vector<Layer> RowByRow(const Layer& layer) {
  std::vector<Layer> pieces;
  for (int y = 0; y < layer.output.height; ++y) {
    const int down = y % layer.rows.spread;
    const Range window = layer.rows.Window(layer.rows.OfPhase({y, y + 1}, down), down);
    const Range real = layer.rows.Inputs({y, y + 1}, layer.inputs[0].height);
    for (int across = 0; across < layer.columns.spread; ++across) {
      Layer& piece = pieces.emplace_back(layer);
      piece.alone = true;
      piece.rows = {.phases = {{{window.size(), real.begin - window.begin}}}};
      piece.columns = {.stride = layer.columns.stride, .phases = {layer.columns.phase(across)}};
      for (View& input : piece.inputs) input = input.Rows(real.begin, real.size());
      piece.output = layer.output.Rows(y, 1).Columns(
          across, layer.columns.OfPhase({0, layer.output.width}, across).size(),
          layer.columns.spread);
      if (!layer.has_weights()) continue;
      piece.weights = layer.weights.Columns(layer.first_taps[down * layer.columns.spread + across],
                                            window.size() * layer.columns.phase(across).kernel);
      piece.first_taps = {0};
      if (layer.unit != Layer::Unit::kConv || !piece.rows.Overhangs(0, 0, real.size())) continue;
      const int row_taps = layer.columns.phase(across).kernel;
      piece.rows = {.phases = {{{real.size(), 0}}}};
      piece.weights =
          piece.weights.Columns((real.begin - window.begin) * row_taps, real.size() * row_taps);
    }
  }
  return pieces;
}

}  // namespace dpuforge::compiler
