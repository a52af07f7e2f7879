#include <algorithm>
#include <cmath>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "op_registry/window.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

bool IsDepthwise(const xir::Op& layer) {
  return IsConvolution(layer) && ReadConvShape(layer).depthwise;
}

// A layer that only `user` reads, and whose weights may therefore change. They are never changed in
// place: other layers may share them.
bool CanAbsorb(const xir::Op& layer, const xir::Op& user) {
  if (!HasWeights(layer) || WhyFloatOnly(layer) || layer.only_user() == nullptr ||
      layer.shape() != user.shape() || layer.attrs().Has(kFirmGridAttr))
    return false;
  const xir::Op& weights = *Operands(layer)[1];
  return weights.type() == "const" && (!IsDepthwise(layer) || weights.shape()[0] == 1);
}

bool IsPerChannel(const xir::Op& constant) {
  if (constant.type() != "const" || constant.output().elements() != constant.shape().back())
    return false;
  return std::ranges::all_of(ConstantValues<float>(constant),
                             [](float x) { return std::isfinite(x); });
}

xir::Op* FoldPerChannel(xir::Op& op, Builder& builder) {
  const std::string& type = op.type();
  const bool scales = type == "mul" || type == "div";
  if (!scales && type != "add" && type != "sub") return nullptr;
  const int side = (type == "add" || type == "mul") && IsConstant(op.input(0)) ? 1 : 0;
  xir::Op& layer = op.input(side);
  if (!CanAbsorb(layer, op) || !IsPerChannel(op.input(1 - side))) return nullptr;
  const int count = op.input(1 - side).shape().back();
  if (type == "div" && std::ranges::count(ConstantValues<float>(op.input(1)), 0.0F) > 0)
    return nullptr;

  xir::Op& values = builder.Reshape(op.input(1 - side), {count});
  std::vector<xir::Op*> operands = Operands(layer);
  const int channels = layer.shape().back();
  if (operands.size() == 2)
    operands.push_back(&builder.Floats({channels}, std::vector<float>(channels)));
  operands[2] = &builder.Apply(type, {operands[2], &values});
  if (scales) {
    xir::Shape along_outputs(operands[1]->rank(), 1);
    (IsDepthwise(layer) ? along_outputs.back() : along_outputs.front()) = count;
    operands[1] = &builder.Apply(type, {operands[1], &builder.Reshape(values, along_outputs)});
  }
  builder.set_origin(OriginOf(layer));
  xir::Attrs attrs = layer.attrs();
  attrs.Erase(kGridAttr);
  return &Rebuild(layer, builder, operands, attrs);
}

}  // namespace

void FoldIntoWeights(xir::Graph& graph) { Sweep(graph, {FoldPerChannel}); }

}  // namespace dpuforge::passes
