// Operators that only AMD's tools write. Each is defined by those that we have.
#include <algorithm>
#include <cmath>

#include "op_registry/builder.h"
#include "op_registry/numeric/prior_boxes.h"
#include "op_registry/numeric/selu.h"
#include "op_registry/ops/families.h"
#include "op_registry/window.h"

namespace dpuforge::ops {
namespace {

using Op = xir::Op;

Op& Number(Builder& builder, double value) {
  return builder.Floats({1}, {static_cast<float>(value)});
}

Op& Flat(Op& op, Builder& builder) { return builder.Reshape(op, {-1}); }

Op& Stack(const Op& op, Builder& builder) {
  xir::Shape shape = op.input().shape();
  const int axis = NormalizeAxis(op.attr<int>("axis"), op.input().rank() + 1);
  shape.insert(shape.begin() + axis, 1);
  std::vector<Op*> pieces;
  for (Op* input : op.inputs()) pieces.push_back(&builder.Reshape(*input, shape));
  return builder.Apply("concat", pieces, {{"axis", axis}});
}

Op& ShapeOf(const Op& op, Builder& builder) {
  Op& extents =
      builder.Constant({op.input().rank()}, xir::kInt32, xir::Bytes::Of(op.input().shape()));
  return builder.Apply("cast", {&extents}, {{"data_type", op.data_type().name()}});
}

// As a depthwise convolution of one pixel, which is what the DPU has for it.
Op& PerChannel(const Op& op, Op& gains, Op* offsets, Builder& builder) {
  xir::Ints order = IdentityOrder(op.input().rank());
  const auto axis = order.begin() + NormalizeAxis(op.attr("axis", -1), op.input().rank());
  std::rotate(axis, axis + 1, order.end());
  Op& x = builder.Transpose(op.input(), order);
  const int channels = x.shape().back();
  std::vector<Op*> operands = {
      &builder.Reshape(x, x.rank() == 4 ? x.shape() : xir::Shape{1, 1, -1, channels}),
      &builder.Reshape(gains, {1, 1, 1, channels})};
  if (offsets != nullptr) operands.push_back(&Flat(*offsets, builder));
  Op& layer = builder.Add("depthwise-conv2d", operands, Window().ToAttrs());
  return builder.Transpose(builder.Reshape(layer, x.shape()), InverseOrder(order));
}

Op* Optional(const Op& op, std::string_view arg) {
  return op.inputs(arg).empty() ? nullptr : &op.input(0, arg);
}

Op& Scale(const Op& op, Builder& builder) {
  return PerChannel(op, op.input(0, "scale"), Optional(op, "bias"), builder);
}

Op& BatchNorm(const Op& op, Builder& builder) {
  const auto part = [&](std::string_view arg) { return &Flat(op.input(0, arg), builder); };
  Op& variance =
      builder.Apply("add", {part("moving_var"), &Number(builder, op.attr<float>("epsilon"))});
  Op& gains = builder.Apply("div", {part("gamma"), &builder.Apply("sqrt", {&variance})});
  Op& shift = builder.Apply("mul", {part("moving_mean"), &gains});
  return PerChannel(op, gains, &builder.Apply("sub", {part("beta"), &shift}), builder);
}

Op& InGroups(const Op& op, int groups, Builder& builder) {
  const int channels = op.input().shape().back();
  const auto part = [&](std::string_view arg, float absent) {
    Op* given = Optional(op, arg);
    return given != nullptr ? &Flat(*given, builder)
                            : &builder.Floats({channels}, std::vector(channels, absent));
  };
  return builder.Add("group_norm", {&op.input(), part("weight", 1), part("bias", 0)},
                     {{"num_groups", groups}, {"epsilon", op.attr<float>("eps")}});
}

Op& L2Normalize(const Op& op, Builder& builder) {
  xir::Ints axes = op.attr("axis", xir::Ints());
  if (axes.empty()) axes = IdentityOrder(op.input().rank());
  Op& squares = builder.Add("reduction_sum", {&builder.Add("mul", {&op.input(), &op.input()})},
                            {{"axis", axes}, {"keep_dims", true}});
  Op& guarded = builder.Add("max", {&squares, &Number(builder, op.attr("epsilon", 1e-12))});
  return builder.Add("div", {&op.input(), &builder.Add("sqrt", {&guarded})});
}

Op& InnerProduct(const Op& op, Builder& builder) {
  const xir::Shape& input = op.input().shape();
  xir::Shape shape(input.begin(), input.begin() + AxisOf(op));
  Op& weights = op.input(0, "weights");
  std::vector<Op*> operands = {
      &builder.Reshape(op.input(), {static_cast<int>(xir::ElementCount(shape)), -1}),
      &builder.Reshape(weights, {weights.shape()[0], -1})};
  if (Op* bias = Optional(op, "bias")) operands.push_back(&Flat(*bias, builder));
  shape.push_back(weights.shape()[0]);
  return builder.Reshape(
      builder.Add("matmul", operands, {{"transpose_a", false}, {"transpose_b", true}}), shape);
}

Op& AsOneRow(Op& op, Builder& builder) {
  if (op.rank() != 3) throw Error("'{}' must have three axes", op.name());
  return builder.Reshape(op, {op.shape()[0], 1, op.shape()[1], op.shape()[2]});
}

// A layer over [N, L, C] is one over a map of height 1. Attributes name the width first.
Op& OnOneRow(const Op& op, std::string_view type, Builder& builder) {
  xir::Attrs attrs = op.attrs();
  for (const char* name : {"kernel", "stride", "dilation", "pad"}) {
    xir::Ints list = op.attr(name, xir::Ints());
    if (list.empty()) continue;
    std::string_view(name) == "pad" ? list.resize(4, 0) : list.resize(2, 1);
    attrs.Set(name, list);
  }
  std::vector<Op*> operands = {&AsOneRow(op.input(), builder)};
  if (Op* weights = Optional(op, "weights")) operands.push_back(&AsOneRow(*weights, builder));
  if (Op* bias = Optional(op, "bias")) operands.push_back(bias);
  Op& layer = builder.Add(type, operands, attrs);
  return builder.Reshape(layer, {layer.shape()[0], layer.shape()[2], layer.shape()[3]});
}

Op& Selu(const Op& op, Builder& builder) {
  Op& elu = builder.Add("elu", {&op.input()}, {{"alpha", static_cast<float>(kSeluAlpha)}});
  return builder.Add("mul", {&elu, &Number(builder, kSeluGain)});
}

Op& Celu(const Op& op, Builder& builder) {
  Op& alpha = Number(builder, op.attr("alpha", 1.0F));
  return builder.Add("mul",
                     {&builder.Add("elu", {&builder.Add("div", {&op.input(), &alpha})}), &alpha});
}

}  // namespace

std::vector<OpDef> XirLayers() {
  const ArgDef bias = {.name = "bias", .min = 0};
  const std::vector<ArgDef> weighted = {{}, {.name = "weights"}, bias};
  const std::vector<ArgDef> affine = {{}, {.name = "weight", .min = 0}, bias};
  const std::vector<ArgDef> one = {{}};
  return {Expanded("stack", "Joins tensors of one shape along a new `axis`.",
                   {{.max = ArgDef::kMany}}, Stack),
          Expanded("shape", "The extents of its input.", one, ShapeOf),
          Expanded("placeholder", "Its input.", one,
                   [](const Op& op, Builder&) -> Op& { return op.input(); }),
          Expanded("scale", "A gain and an offset for each index of `axis`.",
                   {{}, {.name = "scale"}, bias}, Scale),
          Expanded("batchnorm", "Normalises along `axis` with stored means and variances.",
                   {{},
                    {.name = "gamma"},
                    {.name = "beta"},
                    {.name = "moving_mean"},
                    {.name = "moving_var"}},
                   BatchNorm),
          Expanded("groupnorm", "XIR's form of `group_norm`.", affine,
                   [](const Op& op, Builder& builder) -> Op& {
                     return InGroups(op, op.attr<int>("num_groups"), builder);
                   }),
          Expanded("instancenorm", "`groupnorm` with a group for each channel.", affine,
                   [](const Op& op, Builder& builder) -> Op& {
                     return InGroups(op, op.input().shape().back(), builder);
                   }),
          Expanded("l2_normalize", "x divided by its length along the axes in `axis`.", one,
                   L2Normalize),
          Expanded("inner-product", "A dense layer on the axes from `axis` on.", weighted,
                   InnerProduct),
          Expanded("conv1d", "`conv2d` along the middle one of three axes.", weighted,
                   [](const Op& op, Builder& builder) -> Op& {
                     return OnOneRow(op, "conv2d", builder);
                   }),
          Expanded("maxpool1d", "`maxpool2d` along the middle one of three axes.", one,
                   [](const Op& op, Builder& builder) -> Op& {
                     return OnOneRow(op, "maxpool2d", builder);
                   }),
          Expanded("prelu", "XIR's form of `parametric-relu`.", {{}, {.name = "weight"}},
                   [](const Op& op, Builder& builder) -> Op& {
                     return builder.Add("parametric-relu",
                                        {&op.input(), &Flat(op.input(0, "weight"), builder)});
                   }),
          Expanded("hard-tanh", "x limited to [-1, 1].", one,
                   [](const Op& op, Builder& builder) -> Op& {
                     return builder.Add("clamp", {&op.input()}, {{"min", -1.0F}, {"max", 1.0F}});
                   }),
          Expanded("selu", "`elu` with the constants that keep a variance of 1.", one, Selu),
          Expanded("celu", "`alpha` * elu(x / `alpha`).", one, Celu),
          Expanded("priorbox", "Caffe's anchor boxes for a map and a picture, and their variances.",
                   {{.min = 2, .max = 2}}, [](const Op& op, Builder& builder) -> Op& {
                     return builder.Constant(PriorBoxes(op));
                   })};
}

}  // namespace dpuforge::ops
