#include <algorithm>
#include <limits>

#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "op_registry/transposes.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

xir::Op* FoldConstant(xir::Op& op, Builder& builder) {
  const std::vector<xir::Op*> operands = Operands(op);
  if (operands.empty() || op.type() == "fix" || FindOpDef(op.type()) == nullptr ||
      !std::ranges::all_of(operands,
                           [](const xir::Op* operand) { return operand->type() == "const"; })) {
    return nullptr;
  }
  return &builder.Constant(op.shape(), op.data_type(), Evaluate(op));
}

// The DPU applies these as part of a convolution. Left as a clamp, the same arithmetic would end
// the DPU subgraph.
xir::Op* ClampToRelu(xir::Op& op, Builder& builder) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (op.type() != "clamp" || op.attr("min", -kInfinity) != 0) return nullptr;
  const float high = op.attr("max", kInfinity);
  if (high != 6 && high != kInfinity) return nullptr;
  xir::Op& relu = builder.Add(high == 6 ? "relu6" : "relu", {&op.input()});
  TakeName(builder.graph(), relu, op);
  return &relu;
}

// The DPU has the gate and the product, but not the two in one.
xir::Op* ExpandHardSwish(xir::Op& op, Builder& builder) {
  if (op.type() != "hard-swish") return nullptr;
  return &builder.Add("mul", {&op.input(), &builder.Add("hard-sigmoid", {&op.input()})});
}

// relu(reshape(x)) becomes reshape(relu(x)), where the layer that made x can absorb the ReLU.
xir::Op* HoistActivation(xir::Op& op, Builder& builder) {
  if (op.type() != "relu" && op.type() != "relu6" && op.type() != "leaky-relu") return nullptr;
  const xir::Op& reshape = op.input();
  if (reshape.type() != "reshape" || reshape.only_user() == nullptr) return nullptr;
  return &builder.Reshape(Rebuild(op, builder, {&reshape.input()}, op.attrs()), op.shape());
}

// The same for per-channel arithmetic, where a reshape leaves the channels alone. One-
// dimensional layers have such reshapes on both sides.
xir::Op* HoistPerChannel(xir::Op& op, Builder& builder) {
  const std::string& type = op.type();
  if (type != "add" && type != "sub" && type != "mul" && type != "div") return nullptr;
  const int side = IsConstant(op.input(0)) ? 1 : 0;
  const xir::Op& reshape = op.input(side);
  xir::Op& constant = op.input(1 - side);
  const int count = constant.shape().back();
  if (reshape.type() != "reshape" || reshape.only_user() == nullptr ||
      reshape.shape() != op.shape() || !IsConstant(constant) ||
      constant.output().elements() != count ||
      (count > 1 && count != reshape.input().shape().back())) {
    return nullptr;
  }
  std::vector<xir::Op*> operands(2, &reshape.input());
  operands[1 - side] = &builder.Reshape(constant, {count});
  return &builder.Reshape(Rebuild(op, builder, operands, op.attrs()), op.shape());
}

// The DPU pads a map as it reads it, so the pad of a sequence moves on to the map of height 1.
xir::Op* SinkPad(xir::Op& op, Builder& builder) {
  if (op.type() != "reshape" || op.input().type() != "pad" || op.input().rank() != 3)
    return nullptr;
  xir::Op& pad = op.input();
  const auto as_map = [](const xir::Shape& s) { return xir::Shape{s[0], 1, s[1], s[2]}; };
  if (op.shape() != as_map(pad.shape())) return nullptr;
  xir::Attrs attrs = pad.attrs();
  auto pads = pad.attr<xir::Ints>("paddings");
  pads.insert(pads.begin() + 2, 2, 0);
  attrs.Set("paddings", pads);
  if (const auto* fills = attrs.Find<std::vector<float>>("constant_values");
      fills != nullptr && !fills->empty())
    attrs.Set("constant_values", std::vector(pads.size(), fills->front()));
  return &builder.Add("pad", {&builder.Reshape(pad.input(), as_map(pad.input().shape()))}, attrs);
}

}  // namespace

void Simplify(xir::Graph& graph) {
  Sweep(graph, {FoldConstant, MergeViews, ClampToRelu, ExpandHardSwish, HoistActivation,
                HoistPerChannel, SinkPad});
}

}  // namespace dpuforge::passes
