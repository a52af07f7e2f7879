#include "quantizer/apply/quantize.h"

#include "op_registry/builder.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "quantizer/apply/rounding.h"
#include "quantizer/apply/simulation.h"
#include "quantizer/equalize/channel_ties.h"
#include "quantizer/positions/ramp_fit.h"
#include "quantizer/positions/solver.h"
#include "quantizer/prepare/effect.h"

namespace dpuforge::quantizer {
namespace {

void CheckBelongsTo(const Model& model, const QuantInfo& info) {
  const auto refuse = [](const std::string& cause) {
    return Error("the calibration is of another model: {}; run calib mode on this model", cause);
  };
  if (info.model_digest != model.digest) throw refuse("the weights or the input shapes differ");
  if (const auto layer = FirstDifference(info.weight_sums, model.weight_sums))
    throw refuse(fmt::format("the weights of '{}' differ", *layer));
  const auto require = [&](const auto& entries, const Point& point) {
    if (!entries.contains(point.key))
      throw refuse(fmt::format("it has no position for '{}'", point.key));
  };
  for (const Point& point : model.plan.points)
    model.config.for_dpu() ? require(info.activations, point) : require(info.ranges, point);
  if (!model.config.for_dpu()) return;
  for (const Int8Layer& layer : model.plan.layers) {
    for (const Point& parameter : layer.parameters) require(info.parameters, parameter);
    if (layer.curve() != nullptr && !info.ramps.contains(layer.head().name()))
      throw refuse(fmt::format("it has no ramps for '{}'", layer.head().name()));
  }
  CheckGains(model.plan, info);
}

// Copies a float graph, op by op, adding the roundings of a plan.
class Inserter {
 public:
  Inserter(const Model& model, const QuantInfo& info, Quantized& result)
      : model_(model), plan_(model.plan), info_(info), result_(result), graph_(result.graph) {
    if (model.config.for_dpu()) offsets_ = TieOffsets(plan_, info);
  }

  void Run() {
    std::unordered_map<const xir::Op*, const Int8Layer*> heads;
    std::unordered_map<const xir::Op*, const Int8Layer*> tails;
    for (const Int8Layer& layer : plan_.layers)
      heads[layer.ops.head] = tails[layer.ops.tail] = &layer;
    for (const xir::Op& op : model_.graph()) {
      std::vector<xir::Op*> operands = Operands(op);
      for (xir::Op*& operand : operands) operand = result_.twins.at(operand);
      xir::Op* copy = heads.contains(&op) ? &CopyHead(*heads[&op]) : &Copy(op, operands);
      if (tails.contains(&op)) {
        const Point& point = plan_.points[tails[&op]->output];
        copy = &Round(*copy, point);
        if (point.leaves && info_.gains.contains(point.key))
          copy = &Scale(*copy, Inverses(info_.gains.at(point.key)));
      }
      result_.twins[&op] = copy;
    }
  }

 private:
  xir::Op& Copy(const xir::Op& op, const std::vector<xir::Op*>& operands) {
    xir::Op& copy = Builder(graph_, OriginOf(op)).Add(op.type(), operands, op.attrs());
    copy.attrs().Erase(kGridAttr);
    if (const auto reason = plan_.float_reasons.find(&op); reason != plan_.float_reasons.end())
      copy.attrs().Set(kFloatReasonAttr, reason->second);
    NameOp(graph_, copy, op.name());
    return copy;
  }

  xir::Op& Fix(xir::Op& value, int position) {
    xir::Op& fix = Builder(graph_, OriginOf(value)).Add("fix", {&value}, FixAttrs(position));
    NameOp(graph_, fix, value.name() + "_fix");
    return fix;
  }

  // Puts gains on a tensor that enters the DPU, or takes them off one that leaves it.
  xir::Op& Scale(xir::Op& value, const std::vector<float>& factors) {
    Builder builder(graph_, OriginOf(value));
    xir::Op& product =
        builder.Apply("mul", {&value, &builder.Floats({value.shape().back()}, factors)});
    if (IsConstant(product)) return product;
    KeepFloat(product, "it scales channels whose sizes are too far apart for one int8 range");
    return product;
  }

  xir::Op& Round(xir::Op& value, const Point& point) {
    xir::Op*& rounded = result_.roundings[point.key];
    if (rounded != nullptr) return *rounded;
    if (!model_.config.for_dpu()) {
      Builder builder(graph_, OriginOf(value));
      rounded = &Simulate(builder, value, model_.SchemeOf(point), {info_.ranges.at(point.key)});
    } else {
      const bool scales = !point.layer && info_.gains.contains(point.key);
      rounded = &Fix(scales ? Scale(value, info_.gains.at(point.key)) : value,
                     info_.activations.at(point.key));
    }
    return *rounded;
  }

  xir::Op& RoundedParameter(const Point& parameter, const std::vector<float>& rounded) {
    xir::Op& constant =
        Builder(graph_, Origin{parameter.key}).Floats(parameter.tensor->shape(), rounded);
    NameOp(graph_, constant, parameter.key);
    return *(result_.roundings[parameter.key] = &Fix(constant, info_.parameters.at(parameter.key)));
  }

  // Float ops that read the same tensors keep their exact values.
  xir::Op& CopyHead(const Int8Layer& layer) {
    const xir::Op& head = layer.head();
    Builder builder(graph_, OriginOf(head));
    std::vector<xir::Op*> operands = Operands(head);
    auto next = operands.begin();
    for (const size_t input : layer.inputs) {
      const Point& point = plan_.points[input];
      *next = &builder.Reshape(Round(*result_.twins.at(point.tensor), point), (*next)->shape());
      ++next;
    }
    if (!model_.config.for_dpu()) {
      for (size_t i = 0; i < layer.parameters.size(); ++i)
        *next++ = &SimulateParameter(builder, layer, i, model_.SchemeOf(layer, i));
      return Copy(head, operands);
    }
    if (const Curve* curve = layer.curve()) {
      const Ramps ramps = LegalRamps(info_.ramps.at(head.name()),
                                     info_.activations.at(plan_.points[layer.inputs[0]].key));
      xir::Op& fitted = builder.Add("ramps", operands, ramps.ToAttrs(curve->kind));
      NameOp(graph_, fitted, head.name());
      return fitted;
    }
    const Parameters values =
        HasWeights(head) ? RoundParameters(model_, layer, info_, offsets_[&layer]) : Parameters();
    for (size_t i = 0; i < values.size(); ++i)
      *next++ = &RoundedParameter(layer.parameters[i], values[i]);
    xir::Op& copy = Copy(head, operands);
    if (const auto settle = layer.ops.form().settle) {
      const Point& output = plan_.points[layer.output];
      settle({GainsOf(info_, plan_.points[layer.inputs[0]], head.input().shape().back()),
              GainsOf(info_, output, output.channels()), info_.activations.at(output.key)},
             copy.attrs());
    }
    if (layer.ops.gain() == 1 || layer.ops.tail != &head) return copy;
    return builder.Add("mul", {&copy, &builder.Floats({1}, {layer.ops.gain()})});
  }

  const Model& model_;
  const Int8Plan& plan_;
  const QuantInfo& info_;
  Quantized& result_;
  xir::Graph& graph_;
  std::map<const Int8Layer*, double> offsets_;
};

xir::Graph Finished(Quantized quantized) {
  RemoveDeadOps(quantized.graph);
  FinishModel(quantized.graph);
  return std::move(quantized.graph);
}

}  // namespace

Quantized::Quantized(const Model& model, QuantInfo info) : graph(model.graph().name) {
  CheckBelongsTo(model, info);
  if (model.config.for_dpu()) SolvePositions(model.plan, info);  // The file may have been edited.
  graph.attrs = model.graph().attrs;
  if (!info.preprocessing.empty()) graph.attrs.Set(kPreprocessingAttr, info.preprocessing);
  if (model.config.for_dpu()) graph.attrs.Set(kQuantizedAttr, true);
  Inserter(model, info, *this).Run();
}

xir::Graph Quantized::ExcerptOf(const Ops& results) const {
  Ops outputs;
  for (const xir::Op* result : results) outputs.push_back(twins.at(result));
  return Excerpt(InputsOf(graph), outputs);
}

xir::Graph Quantize(const xir::Graph& float_graph, QuantInfo info) {
  const Model model(float_graph, info);
  return Finished({model, std::move(info)});
}

xir::Graph QuantizeWithoutData(const xir::Graph& float_graph, const Config& config, Rules rules,
                               std::vector<std::string>& notes) {
  RequireDpu(config);
  const Model model(float_graph, config, {.rules = rules});
  RequireEffect(float_graph, model);
  const QuantInfo info = PositionsWithoutData(model);
  notes.insert(notes.end(), info.notes.begin(), info.notes.end());
  if (const std::string converted = ConvertedScales(model, info); !converted.empty())
    notes.push_back(converted);
  return Finished({model, info});
}

void RequireDpu(const Config& config) {
  if (config.for_dpu()) return;
  throw Error(
      "only \"target_device\": \"DPU\" yields an xmodel; change the configuration, or export to "
      "ONNX or TorchScript");
}

}  // namespace dpuforge::quantizer
