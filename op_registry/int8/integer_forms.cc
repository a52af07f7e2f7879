#include "op_registry/int8/integer_forms.h"

#include <algorithm>
#include <cmath>

#include "dpu/limits.h"
#include "op_registry/int8/dpu_support.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"

namespace dpuforge {
namespace {

using dpu::Activation;
using Reason = std::optional<std::string>;

constexpr std::string_view kFloatReasonAttr = "float_reason";

// A layer about to be lowered: its operands are int8 already.
struct Lowering {
  Builder builder;
  const xir::Op& op;
  std::vector<xir::Op*> operands;
  Activation activation;
  int position;

  xir::Op* Emit(std::string_view type, xir::Attrs attrs) {
    return &builder.AddFixed(type, operands, std::move(attrs), position);
  }
};

struct Form {
  Reason (*obstacle)(const xir::Op&);
  xir::Op* (*lower)(Lowering&);  // Null if the positions do not allow it.
  std::vector<Activation> activations = {};
};

Reason NoObstacle(const xir::Op& /*op*/) { return std::nullopt; }

bool IsParameter(const xir::Op& op) {
  return (op.type() == "fix" ? op.input() : op).type() == "const";
}

Reason NeedsConstantWeights(const xir::Op& op) {
  const std::vector<xir::Op*> operands = Operands(op);
  if (std::all_of(operands.begin() + 1, operands.end(),
                  [](const xir::Op* p) { return IsParameter(*p); }))
    return std::nullopt;
  return "its weights are computed at run time";
}

xir::Op* EmitConvolution(Lowering& layer, const std::string& type, xir::Attrs attrs) {
  const int sum_position = PositionOf(*layer.operands[0]) + PositionOf(*layer.operands[1]);
  const int shift_bias =
      layer.operands.size() > 2 ? sum_position - PositionOf(*layer.operands[2]) + 1 : 0;
  if (sum_position < layer.position || shift_bias > dpu::kMaxShiftBias) return nullptr;
  if (layer.activation == Activation::kRelu6 && layer.position < dpu::kRelu6Position)
    return nullptr;
  const bool saturates_first =
      layer.activation == Activation::kRelu6 && layer.position > dpu::kRelu6Position;
  SetActivation(attrs, saturates_first ? Activation::kRelu : layer.activation);
  return layer.Emit(type, std::move(attrs));
}

xir::Op* LowerConvolution(Lowering& layer) {
  const ConvShape conv = ReadConvShape(layer.op);
  xir::Attrs attrs = conv.window.ToAttrs();
  attrs.Set("group", conv.groups);
  return EmitConvolution(layer, layer.op.type() + "-fix", std::move(attrs));
}

Reason MatmulObstacle(const xir::Op& op) {
  if (op.input(1).rank() != 2 || op.attr("transpose_a", false) || !op.attr("transpose_b", false) ||
      NeedsConstantWeights(op)) {
    return "it is not a dense layer with constant weights";
  }
  return std::nullopt;
}

// Each row of the input becomes a pixel under a 1x1 kernel.
xir::Op* LowerMatmul(Lowering& layer) {
  xir::Op*& input = layer.operands[0];
  xir::Op*& weights = layer.operands[1];
  const int depth = weights->shape()[1];
  const int rows = static_cast<int>(input->output().elements() / depth);
  input = &layer.builder.Reshape(*input, {1, 1, rows, depth});
  xir::Op& kernel = layer.builder.Constant({weights->shape()[0], 1, 1, depth}, xir::kFixed8,
                                           ConstantBytes(*weights));
  kernel.output().attrs = weights->output().attrs;
  weights = &kernel;
  return EmitConvolution(layer, "conv2d-fix", Window().ToAttrs());
}

// A reduction over the height, the width or both of a map is a pool.
std::optional<Window> PoolWindow(const xir::Op& op) {
  if (WindowKindOf(op).family == WindowKind::kPool) return ReadWindow(op);
  if (op.input().rank() != 4) return std::nullopt;
  Window window;
  for (const int listed : op.attr<xir::Ints>("axis")) {
    const int axis = NormalizeAxis(listed, 4);
    if (axis != 1 && axis != 2) return std::nullopt;
    (axis == 1 ? window.h : window.w).kernel = op.input().shape()[axis];
  }
  return window;
}

bool IsAverage(const xir::Op& op) {
  return op.type() == "avgpool2d" || op.type() == "reduction_mean";
}

Reason PoolObstacle(const xir::Op& op) {
  const std::optional<Window> window = PoolWindow(op);
  if (!window) return "it reduces other axes than the height and width of a map";
  const int pads =
      window->h.pad_before + window->h.pad_after + window->w.pad_before + window->w.pad_after;
  if (pads > 0 && !op.attr("count_include_pad", true))
    return "the DPU counts padding in an average";
  return std::nullopt;
}

xir::Op* LowerPool(Lowering& layer) {
  xir::Attrs attrs = PoolWindow(layer.op).value_or(Window()).ToAttrs();
  attrs.Set("type", IsAverage(layer.op) ? "AVG" : "MAX");
  return layer.Emit("pool-fix", std::move(attrs));
}

bool ReducesChannels(const xir::Op& op) {
  const auto& axes = op.attr<xir::Ints>("axis");
  return op.input().rank() == 4 && axes.size() == 1 && NormalizeAxis(axes[0], 4) == 3;
}

Reason MaximumObstacle(const xir::Op& op) {
  return ReducesChannels(op) ? std::nullopt : PoolObstacle(op);
}

xir::Op* LowerMaximum(Lowering& layer) {
  if (!ReducesChannels(layer.op)) return LowerPool(layer);
  return layer.Emit("reduction_max-fix", {{"axis", xir::Ints{3}}, {"keep_dims", true}});
}

xir::Op* LowerEltwise(Lowering& layer) {
  const bool multiplies = layer.op.type() == "mul";
  xir::Attrs attrs = {{"type", std::string(multiplies ? "MUL" : "ADD")}};
  SetActivation(attrs, layer.op.type() == "relu" ? Activation::kRelu : layer.activation);
  const bool gates = multiplies && layer.op.input(0).shape() != layer.op.input(1).shape();
  return layer.Emit(gates ? "depthwise-fix" : "eltwise-fix", std::move(attrs));
}

Reason PreluObstacle(const xir::Op& op) {
  const xir::Op& slopes = op.input(1);
  if (!IsParameter(slopes)) return "its slopes are computed at run time";
  if (slopes.output().elements() != slopes.shape().back() || op.shape() != op.input().shape())
    return "its slopes vary along another axis than the channels";
  return std::nullopt;
}

xir::Op* LowerPrelu(Lowering& layer) { return layer.Emit("prelu-fix", {}); }

Reason LeakyObstacle(const xir::Op& op) {
  if (std::abs(op.attr<float>("alpha")) <= 1) return std::nullopt;
  return "its slope is steeper than 1";
}

xir::Op* LowerLeaky(Lowering& layer) {
  const Slope slope = RoundSlope(layer.op.attr<float>("alpha"));
  xir::Op& constant = layer.builder.Constant(
      {1}, xir::kFixed8, xir::Bytes::Of(std::vector{static_cast<int8_t>(slope.numerator)}));
  constant.output().attrs = FixAttrs(slope.shift);
  layer.operands.push_back(&constant);
  return LowerPrelu(layer);
}

// The int8 twin takes the same attributes.
xir::Op* LowerMove(Lowering& layer) {
  constexpr std::array<std::string_view, 10> kShared = {
      "begin",    "end",  "strides", "begin_mask", "end_mask",
      "paddings", "mode", "scale",   "upscale",    "channels"};
  xir::Attrs attrs;
  attrs.CopyFrom(layer.op.attrs(), kShared);
  // AMD's library aborts on a `pixel-shuffle-fix` that lacks either.
  if (attrs.Has("upscale")) attrs.Set("reverse", attrs.Get<bool>("upscale"));
  std::vector<int8_t> fills;
  for (const float fill : layer.op.attr("constant_values", std::vector<float>()))
    fills.push_back(dpu::Quantize(fill, std::ldexp(1.0, layer.position)));
  if (!fills.empty()) attrs.Set("constant_values", xir::Bytes::Of(fills));
  return layer.Emit(layer.op.type() + "-fix", std::move(attrs));
}

Reason SliceObstacle(const xir::Op& op) {
  if (op.attr("shrink_axis_mask", 0) == 0) return std::nullopt;
  return "it drops an axis";
}

Reason PadObstacle(const xir::Op& op) {
  const auto fills = op.attr("constant_values", std::vector<float>());
  if (fills.empty() || std::isfinite(fills[0])) return std::nullopt;
  return "it pads with a value that int8 cannot hold";
}

xir::Op* LowerConcat(Lowering& layer) {
  return layer.Emit("concat-fix",
                    {{"axis", NormalizeAxis(layer.op.attr<int>("axis"), layer.op.rank())}});
}

// Saturation is its only upper clamp, so the output's range must end at 1 or below.
xir::Op* LowerHardSigmoid(Lowering& layer) {
  const int input = PositionOf(*layer.operands[0]);
  if (input < 0 || input > dpu::kMaxShiftBias || layer.position < dpu::kHardSigmoidPosition)
    return nullptr;
  return layer.Emit(
      "hard-sigmoid-fix",
      {{"hsigmoid_in", input}, {"shift_hsigmoid", dpu::kSixthShift + input - layer.position}});
}

Reason ResizeObstacle(const xir::Op& op) {
  const bool nearest = op.attr<std::string>("mode") == "NEAREST";
  const xir::Shape& from = op.input().shape();
  const xir::Shape& to = op.shape();
  if (!op.inputs("size").empty()) return "its size is an input";
  const bool decimates = nearest && !op.attr("align_corners", false) &&
                         !op.attr("half_pixel_centers", false) && from[1] % to[1] == 0 &&
                         from[2] % to[2] == 0;
  return decimates ? std::nullopt : EnlargementObstacle(op);
}

xir::Op* LowerResize(Lowering& layer) {
  const xir::Shape& from = layer.op.input().shape();
  const xir::Shape& to = layer.op.shape();
  const bool shrinks = to[1] < from[1] || to[2] < from[2];
  const auto factor = [&](int axis) {
    const int whole = shrinks ? from[axis] / to[axis] : to[axis] / from[axis];
    return static_cast<float>(whole);
  };
  const auto& mode = layer.op.attr<std::string>("mode");
  xir::Attrs attrs = {{"mode", mode}, {"scale", std::vector{factor(2), factor(1)}}};
  if (mode != "NEAREST")
    attrs.Set("half_pixel_centers", layer.op.attr("half_pixel_centers", false));
  return layer.Emit(shrinks ? "downsample-fix" : "upsample-fix", std::move(attrs));
}

const Form* FindForm(std::string_view type) {
  using enum Activation;
  static const xir::Map<Form> forms = {
      {"conv2d", {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6, kLeakyRelu}}},
      {"transposed-conv2d", {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6, kLeakyRelu}}},
      {"depthwise-conv2d", {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6, kLeakyRelu}}},
      {"transposed-depthwise-conv2d",
       {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6, kLeakyRelu}}},
      {"matmul", {MatmulObstacle, LowerMatmul, {kRelu, kRelu6, kLeakyRelu}}},
      {"maxpool2d", {PoolObstacle, LowerPool}},
      {"avgpool2d", {PoolObstacle, LowerPool}},
      {"reduction_max", {MaximumObstacle, LowerMaximum}},
      {"reduction_mean", {PoolObstacle, LowerPool}},
      {"add", {NoObstacle, LowerEltwise, {kRelu}}},
      {"mul", {NoObstacle, LowerEltwise}},
      {"relu", {NoObstacle, LowerEltwise}},
      {"leaky-relu", {LeakyObstacle, LowerLeaky}},
      {"parametric-relu", {PreluObstacle, LowerPrelu}},
      {"strided_slice", {SliceObstacle, LowerMove}},
      {"pad", {PadObstacle, LowerMove}},
      {"pixel-shuffle", {NoObstacle, LowerMove}},
      {"gather-channels", {NoObstacle, LowerMove}},
      {"concat", {NoObstacle, LowerConcat}},
      {"hard-sigmoid", {NoObstacle, LowerHardSigmoid}},
      {"resize", {ResizeObstacle, LowerResize}},
  };
  const auto found = forms.find(type);
  return found != forms.end() ? &found->second : nullptr;
}

std::optional<Activation> AsActivation(const xir::Op& op) {
  if (op.type() == "relu") return Activation::kRelu;
  if (op.type() == "relu6") return Activation::kRelu6;
  if (op.type() == "leaky-relu" && op.attr<float>("alpha") == dpu::kLeakySlope)
    return Activation::kLeakyRelu;
  return std::nullopt;
}

bool AppliesGain(const xir::Op& op, float gain) {
  if (op.type() != "mul" || op.input(1).type() != "const" || op.input(1).output().elements() != 1)
    return false;
  return std::abs(ConstantNumbers(op.input(1))[0] - gain) < 1e-6;
}

}  // namespace

void KeepFloat(xir::Op& op, const std::string& reason) {
  op.attrs().Set(kKeepFloatAttr, true);
  op.attrs().Set(kFloatReasonAttr, reason);
}

bool HasIntegerForm(std::string_view type) { return FindForm(type) != nullptr; }

std::optional<std::string> WhyFloatOnly(const xir::Op& op) {
  const Form* form = FindForm(op.type());
  if (form == nullptr) return "the DPU has no such operator";
  if (op.attrs().Has(kKeepFloatAttr))
    return op.attr<std::string>(kFloatReasonAttr, "it is kept in float on request");
  if (op.data_type() != xir::kFloat32) return "it works on integers, which must stay exact";
  return form->obstacle(op);
}

bool HasWeights(const xir::Op& op) { return op.type() == "matmul" || IsConvolution(op); }

float GainOf(const xir::Op& op) {
  if (op.type() == "hard-sigmoid")
    return std::ldexp(6.0F * dpu::kSixthNumerator, -dpu::kSixthShift);
  const std::optional<Window> window = IsAverage(op) ? PoolWindow(op) : std::nullopt;
  if (!window) return 1;
  return static_cast<float>(dpu::PoolReciprocal(window->h.kernel, window->w.kernel).value() *
                            window->taps());
}

FusedLayer FuseFrom(xir::Op& head, Fusing fusing) {
  xir::Op* next = head.only_user();
  if (next == nullptr || next->attrs().Has(kKeepFloatAttr)) return {&head, &head};
  if ((IsAverage(head) || head.type() == "hard-sigmoid") && AppliesGain(*next, GainOf(head)))
    return {&head, next};
  const std::optional<Activation> activation = AsActivation(*next);
  if (activation == Activation::kLeakyRelu && fusing == Fusing::kOnEveryDpu &&
      IsConvolution(head) && ReadConvShape(head).depthwise) {
    return {&head, &head};
  }
  if (activation && std::ranges::count(FindForm(head.type())->activations, *activation) > 0)
    return {&head, next, *activation};
  return {&head, &head};
}

xir::Op* LowerLayer(const FusedLayer& layer, std::vector<xir::Op*> operands, int position,
                    const Builder& builder) {
  Lowering lowering = {builder, *layer.head, std::move(operands), layer.activation, position};
  return FindForm(layer.head->type())->lower(lowering);
}

Slope RoundSlope(float slope) {
  constexpr int kFinest = 14;
  int shift = kFinest;
  while (shift > 0 && std::abs(std::ldexp(slope, shift)) > INT8_MAX) --shift;
  return {dpu::Quantize(slope, std::ldexp(1.0, shift)), shift};
}

}  // namespace dpuforge
