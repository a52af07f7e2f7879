#include "quantizer/apply/partly_rounded.h"

#include <cmath>

#include "op_registry/registry.h"
#include "quantizer/apply/simulation.h"

namespace dpuforge::quantizer {
namespace {

void TakeRoundedParameters(const Model& model, const QuantInfo& info, const Quantized& quantized,
                           const Int8Layer& layer, xir::Graph& graph) {
  Parameters values;
  for (const Point& parameter : layer.parameters) {
    const auto rounded = ConstantValues<float>(quantized.roundings.at(parameter.key)->input());
    values.emplace_back(rounded.begin(), rounded.end());
  }
  const Kernels kernels(layer);
  const std::vector<Point>& points = model.plan.points;
  values = Scaled(layer.head(), values, GainsOf(info, points[layer.inputs[0]], kernels.in_channels),
                  Inverses(GainsOf(info, points[layer.output], kernels.out_channels)));
  xir::Op& head = *graph.Find(layer.head().name());
  for (size_t i = 0; i < values.size(); ++i) {
    xir::Op& old = *Operands(head)[i + 1];
    xir::Graph::ReplaceInput(head, old, Builder(graph, head).Floats(old.shape(), values[i]));
  }
}

// This and the next add ops out of order, which an excerpt puts right.
xir::Op& TakeRamps(const Model& model, const QuantInfo& info, const Int8Layer& layer,
                   xir::Graph& graph) {
  xir::Op& head = *graph.Find(layer.head().name());
  Ramps ramps = info.ramps.at(head.name());
  const std::vector<float> gains =
      GainsOf(info, model.plan.points[layer.inputs[0]], head.shape().back());
  for (size_t i = 0; i < ramps.slopes.size(); ++i) ramps.slopes[i] *= gains[i % gains.size()];
  xir::Op& fitted = Builder(graph, OriginOf(head))
                        .Add("ramps", {&head.input()}, ramps.ToAttrs(layer.curve()->kind));
  xir::Graph::ReplaceUses(head, fitted);
  return fitted;
}

xir::Op& Round(const QuantInfo& info, const Point& point, xir::Op& tensor, xir::Graph& graph) {
  const float step = std::ldexp(1.0F, -info.activations.at(point.key));
  std::vector<Range> ranges;
  for (const float gain : GainsOf(info, point, point.channels()))
    ranges.push_back({0, INT8_MAX * step / gain});
  Builder builder(graph, OriginOf(tensor));
  xir::Op& rounded = Simulate(builder, tensor, {.round_mode = "half_up", .scale_type = "float"},
                              ranges, {point.channels()});
  for (xir::Op* user : std::vector(tensor.users())) {
    if (user != &rounded) xir::Graph::ReplaceInput(*user, tensor, rounded);
  }
  return rounded;
}

}  // namespace

xir::Graph PartlyRounded(const Model& model, const QuantInfo& info, const Quantized* quantized,
                         std::span<const Point> points, const Ops& results) {
  xir::Graph graph = model.graph();
  std::unordered_map<const xir::Op*, const xir::Op*> rounded;
  for (const Point& point : points) {
    xir::Op* tensor = graph.Find(point.tensor->name());
    if (point.layer && quantized != nullptr) {
      const Int8Layer& layer = model.plan.layers[*point.layer];
      if (!layer.parameters.empty()) TakeRoundedParameters(model, info, *quantized, layer, graph);
      if (layer.curve() != nullptr) tensor = &TakeRamps(model, info, layer, graph);
    }
    const Int8Layer* own = point.layer ? &model.plan.layers[*point.layer] : nullptr;
    if (own != nullptr && own->ops.form().settle != nullptr) {
      const std::vector<float> ones(point.channels(), 1);
      own->ops.form().settle({ones, ones, info.activations.at(point.key)},
                             graph.Find(own->head().name())->attrs());
    }
    rounded[point.tensor] = &Round(info, point, *tensor, graph);
  }
  Ops outputs;
  for (const xir::Op* result : results)
    outputs.push_back(rounded.contains(result) ? rounded[result] : graph.Find(result->name()));
  return Excerpt(InputsOf(graph), outputs);
}

}  // namespace dpuforge::quantizer
