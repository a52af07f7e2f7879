#include "quantizer/prepare/weights.h"

#include <algorithm>

#include "op_registry/registry.h"
#include "quantizer/prepare/config.h"

namespace dpuforge::quantizer {
namespace {

ConvShape ShapeOf(const xir::Op& head) {
  if (IsConvolution(head)) return ReadConvShape(head);
  Window window;
  window.w.input = window.w.output =
      static_cast<int>(head.output().elements() / head.shape().back());
  return {window, 1, head.input().shape().back(), head.shape().back(), 1, false};
}

}  // namespace

Kernels::Kernels(const xir::Op& head) : ConvShape(ShapeOf(head)) {}

bool IsUnconfigured(const xir::Op& op) {
  return !op.attrs().Has(kOverridesAttr) && !WhyFloatOnly(op);
}

std::vector<float> GainsOf(const QuantInfo& info, const Point& point, int channels) {
  std::vector<float> gains(channels, 1);
  const auto given = info.gains.find(point.key);
  for (int c = 0; given != info.gains.end() && c < channels; ++c)
    gains[c] = given->second[c % given->second.size()];
  return gains;
}

Parameters Scaled(const xir::Op& head, Parameters values, const std::vector<float>& inputs,
                  const std::vector<float>& outputs) {
  const Kernels kernels(head);
  const int depth = kernels.group_inputs();
  for (int o = 0; o < kernels.out_channels; ++o) {
    const float* factors = &inputs[kernels.FirstInput(o)];
    for (int first = 0; first < kernels.size(); first += depth) {
      float* tap = &values[0][kernels.First(o) + first * kernels.step()];
      for (int i = 0; i < depth; ++i) tap[i] = tap[i] * factors[i] * outputs[o];
    }
    if (values.size() > 1) values[1][o] *= outputs[o];
  }
  return values;
}

std::vector<float> Inverses(std::vector<float> values) {
  for (float& value : values) value = 1 / value;
  return values;
}

Parameters EqualizedParameters(const Int8Plan& plan, const Int8Layer& layer,
                               const QuantInfo& info) {
  Parameters values;
  for (const Point& parameter : layer.parameters) {
    const std::span<const float> exact = ConstantValues<float>(*parameter.tensor);
    values.emplace_back(exact.begin(), exact.end());
  }
  const Kernels kernels(layer);
  return Scaled(layer.head(), std::move(values),
                Inverses(GainsOf(info, plan.points[layer.inputs[0]], kernels.in_channels)),
                GainsOf(info, plan.points[layer.output], kernels.out_channels));
}

void Rescale(xir::Graph& graph, xir::Op& op, const std::vector<float>& inputs,
             const std::vector<float>& outputs, const std::vector<float>& offsets) {
  std::vector<xir::Op*> operands = Operands(op);
  Parameters values;
  for (const xir::Op* parameter : std::span(operands).subspan(1)) {
    const std::span<const float> given = ConstantValues<float>(*parameter);
    values.emplace_back(given.begin(), given.end());
  }
  values = Scaled(op, std::move(values), inputs, outputs);
  if (!offsets.empty()) {
    values.resize(2, std::vector<float>(offsets.size()));
    std::ranges::transform(values[1], offsets, values[1].begin(), std::plus());
  }
  Builder builder(graph, op);
  operands = {operands[0], &builder.Floats(operands[1]->shape(), values[0])};
  if (values.size() > 1) operands.push_back(&builder.Floats({op.shape().back()}, values[1]));
  xir::Op& heir = builder.Add(op.type(), operands, op.attrs());
  TakeName(graph, heir, op);
  xir::Graph::ReplaceUses(op, heir);
}

}  // namespace dpuforge::quantizer
