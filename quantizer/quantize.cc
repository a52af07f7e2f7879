#include <algorithm>

#include "base/text.h"
#include "op_registry/builder.h"
#include "op_registry/fixed_point.h"
#include "op_registry/registry.h"
#include "quantizer/quantizer.h"
#include "quantizer/rounding.h"
#include "quantizer/solver.h"

namespace dpuforge::quantizer {
namespace {

void CheckBelongsTo(const xir::Graph& graph, const Plan& plan, const QuantInfo& info) {
  const auto refuse = [](const std::string& cause) {
    return Error("the calibration is of another model: {}; run calib mode on this model", cause);
  };
  if (info.model_digest != ModelDigest(graph))
    throw refuse("the weights or the input shapes differ");
  for (const Point& point : plan.points) {
    if (!info.activations.contains(point.key))
      throw refuse(fmt::format("it has no position for '{}'", point.key));
  }
  for (const Layer& layer : plan.layers) {
    for (const Point& parameter : layer.parameters) {
      if (!info.parameters.contains(parameter.key) ||
          !info.statistics.contains(layer.ops.head->name()))
        throw refuse(fmt::format("it has no position for '{}'", parameter.key));
    }
  }
}

// Copies a float graph, op by op, adding the `fix` ops of a plan.
class FixInserter {
 public:
  FixInserter(const xir::Graph& source, const Plan& plan, const QuantInfo& info)
      : graph_(source.name), plan_(plan), info_(info), offsets_(TieOffsets(plan, info)) {
    graph_.attrs = source.attrs;
    std::unordered_map<const xir::Op*, const Layer*> heads;
    std::unordered_map<const xir::Op*, const Layer*> tails;
    for (const Layer& layer : plan.layers) heads[layer.ops.head] = tails[layer.ops.tail] = &layer;
    for (const xir::Op& op : source) {
      xir::Op* copy = heads.contains(&op) ? &CopyHead(*heads[&op]) : &Copy(op, CopiesOf(op));
      if (tails.contains(&op)) rounded_[&op] = copy = &Fix(*copy, PositionAt(tails[&op]->output));
      copies_[&op] = copy;
    }
    RemoveDeadOps(graph_);
  }

  xir::Graph Take() { return std::move(graph_); }

 private:
  [[nodiscard]] int PositionAt(size_t point) const {
    return info_.activations.at(plan_.points[point].key);
  }

  std::vector<xir::Op*> CopiesOf(const xir::Op& op) {
    std::vector<xir::Op*> operands = Operands(op);
    for (xir::Op*& operand : operands) operand = copies_.at(operand);
    return operands;
  }

  xir::Op& Copy(const xir::Op& op, const std::vector<xir::Op*>& operands) {
    xir::Op& copy = Builder(graph_, OriginOf(op)).Add(op.type(), operands, op.attrs());
    NameOp(graph_, copy, op.name());
    return copy;
  }

  xir::Op& Fix(xir::Op& value, int position) {
    xir::Op& fix = Builder(graph_, OriginOf(value)).Add("fix", {&value}, FixAttrs(position));
    NameOp(graph_, fix, value.name() + "_fix");
    return fix;
  }

  // Float ops that read the same tensor keep its exact values.
  xir::Op& RoundedInput(const xir::Op& operand, size_t point) {
    const xir::Op& source = *plan_.points[point].tensor;
    xir::Op*& rounded = rounded_[&source];
    if (rounded == nullptr) rounded = &Fix(*copies_.at(&source), PositionAt(point));
    return Builder(graph_, OriginOf(operand)).Reshape(*rounded, operand.shape());
  }

  xir::Op& RoundedParameter(const Point& parameter, const std::vector<float>& rounded) {
    xir::Op& constant =
        Builder(graph_, Origin{parameter.key}).Floats(parameter.tensor->shape(), rounded);
    NameOp(graph_, constant, parameter.key);
    return Fix(constant, info_.parameters.at(parameter.key));
  }

  xir::Op& CopyHead(const Layer& layer) {
    const xir::Op& head = *layer.ops.head;
    std::vector<xir::Op*> operands = Operands(head);
    size_t next = 0;
    for (const size_t point : layer.inputs) {
      operands[next] = &RoundedInput(*operands[next], point);
      ++next;
    }
    if (HasWeights(head)) {
      for (const std::vector<float>& values : RoundParameters(layer, info_, offsets_[&layer])) {
        operands[next] = &RoundedParameter(layer.parameters[next - 1], values);
        ++next;
      }
    }
    xir::Op& copy = Copy(head, operands);
    if (GainOf(head) == 1 || layer.ops.tail != &head) return copy;
    Builder builder(graph_, OriginOf(head));
    return builder.Add("mul", {&copy, &builder.Floats({1}, {GainOf(head)})});
  }

  xir::Graph graph_;
  const Plan& plan_;
  const QuantInfo& info_;
  std::map<const Layer*, double> offsets_;
  std::unordered_map<const xir::Op*, xir::Op*> copies_;
  std::unordered_map<const xir::Op*, xir::Op*> rounded_;
};

}  // namespace

xir::Graph Quantize(xir::Graph float_graph, QuantInfo info) {
  const Plan plan = MakePlan(float_graph);
  CheckBelongsTo(float_graph, plan, info);
  SolvePositions(plan, info);  // The file may have been edited.
  xir::Graph graph = FixInserter(float_graph, plan, info).Take();
  if (!info.preprocessing.empty()) graph.attrs.Set(kPreprocessingAttr, info.preprocessing);
  graph.attrs.Set(kQuantizedAttr, true);
  FinishModel(graph);
  return graph;
}

uint64_t ModelDigest(const xir::Graph& float_graph) {
  uint64_t digest = float_graph.attrs.Get(kSourceDigestAttr, uint64_t{0});
  if (!float_graph.attrs.Has(kSourceDigestAttr)) {
    for (const xir::Op& op : float_graph)
      digest += IsConstant(op) ? Digest(ConstantBytes(op).view()) : 0;
  }
  for (const Port& input : SignatureOf(float_graph).inputs) digest += Digest(ListText(input.shape));
  return digest;
}

}  // namespace dpuforge::quantizer
