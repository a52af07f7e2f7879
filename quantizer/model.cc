#include "quantizer/model.h"

#include "base/text.h"
#include "op_registry/signature.h"

namespace dpuforge::quantizer {
namespace {

uint64_t DigestOf(const xir::Graph& float_graph) {
  uint64_t digest = float_graph.attrs.Get(kSourceDigestAttr, uint64_t{0});
  if (!float_graph.attrs.Has(kSourceDigestAttr)) {
    for (const xir::Op& op : float_graph)
      digest += IsConstant(op) ? Digest(ConstantBytes(op).view()) : 0;
  }
  for (const Port& input : SignatureOf(float_graph).inputs) digest += Digest(ListText(input.shape));
  return digest;
}

}  // namespace

Model::Model(const xir::Graph& float_graph, Config configuration)
    : digest(DigestOf(float_graph)),
      config(std::move(configuration)),
      prepared(Prepare(float_graph, config)),
      plan(MakePlan(prepared.graph)) {}

Scheme Model::SchemeOf(const Point& point) const {
  return config.SchemeOf(IsInput(*point.tensor) ? Kind::kInput : Kind::kActivation,
                         point.layer ? plan.layers[*point.layer].head() : *point.tensor);
}

Scheme Model::SchemeOf(const Layer& layer, size_t parameter) const {
  return config.SchemeOf(parameter == 0 ? Kind::kWeights : Kind::kBias, layer.head());
}

}  // namespace dpuforge::quantizer
