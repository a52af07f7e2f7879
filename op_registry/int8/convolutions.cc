// Convolutions and dense layers in int8.
#include "op_registry/int8/families.h"
#include "op_registry/int8/pieces.h"

namespace dpuforge::int8 {
namespace {

using enum dpu::Activation;

Reason NeedsConstantWeights(const xir::Op& op) {
  const std::vector<xir::Op*> operands = Operands(op);
  if (std::all_of(operands.begin() + 1, operands.end(),
                  [](const xir::Op* p) { return IsParameter(*p); }))
    return std::nullopt;
  return "its weights are computed at run time";
}

Reason MatmulObstacle(const xir::Op& op) {
  if (op.input(1).rank() != 2 || IsTransposed(op, 0) || !IsTransposed(op, 1) ||
      NeedsConstantWeights(op)) {
    return "it is not a dense layer with constant weights";
  }
  return std::nullopt;
}

// Keeps shift_cut and the bias's shift within 0..16. A bias finer than the sum is lowered too: how
// many of its fraction bits the hardware keeps is unknown.
void SolveWeighted(LayerPositions& layer) {
  const int input = layer.operands[0];
  int& weights = layer.operands[1];
  if (layer.activation == kRelu6) layer.output = std::max(layer.output, dpu::kRelu6Position);
  Cap(weights, layer.output + dpu::kMaxConvShift - input);
  if (layer.operands.size() > 2) {
    int& bias = layer.operands[2];
    Cap(weights, bias + dpu::kMaxConvShift - input);
    Cap(bias, input + weights);
  }
  Cap(layer.output, input + weights);
}

xir::Op* EmitConvolution(Int8Rewrite& layer, xir::Attrs attrs) {
  const int sum_position = PositionOf(*layer.operands[0]) + PositionOf(*layer.operands[1]);
  const int shift_bias =
      layer.operands.size() > 2 ? sum_position - PositionOf(*layer.operands[2]) + 1 : 0;
  if (sum_position < layer.position || shift_bias > dpu::kMaxShiftBias) return nullptr;
  if (layer.activation == kRelu6 && layer.position < dpu::kRelu6Position) return nullptr;
  const bool saturates_first = layer.activation == kRelu6 && layer.position > dpu::kRelu6Position;
  SetActivation(attrs, saturates_first ? kRelu : layer.activation);
  return layer.Emit(std::move(attrs));
}

xir::Op* LowerConvolution(Int8Rewrite& layer) {
  const ConvShape conv = ReadConvShape(layer.op);
  xir::Attrs attrs = conv.window.ToAttrs();
  attrs.Set("group", conv.groups);
  return EmitConvolution(layer, std::move(attrs));
}

// Each row of the input becomes a pixel under a 1x1 kernel.
xir::Op* LowerMatmul(Int8Rewrite& layer) {
  xir::Op*& input = layer.operands[0];
  xir::Op*& weights = layer.operands[1];
  const int depth = weights->shape()[1];
  const int rows = static_cast<int>(input->output().elements() / depth);
  input = &layer.builder.Reshape(*input, {1, 1, rows, depth});
  xir::Op& kernel = layer.builder.Constant({weights->shape()[0], 1, 1, depth}, xir::kFixed8,
                                           ConstantBytes(*weights));
  kernel.output().attrs = weights->output().attrs;
  weights = &kernel;
  return EmitConvolution(layer, Window().ToAttrs());
}

Reason ConvolutionObstacle(const xir::Op& op, const dpu::Target& target) {
  const ConvShape conv = ReadConvShape(op);
  const ConvArithmetic arithmetic = ConvArithmeticOf(op);
  if (arithmetic.slope) return "the only slope that the DPU applies to a sum is 26/256";
  if (arithmetic.gate && (!FitsShiftCut(arithmetic.gate->sigmoid_shift) ||
                          arithmetic.gate->swish_shift > dpu::kMaxElewShift)) {
    return kFarApart;
  }
  const dpu::OutputStage& stage = arithmetic.stage;
  for (const xir::Op* operand : Operands(op)) {
    if (operand != &op.input() && !IsConstant(*operand))
      return "its weights are computed at run time";
  }
  if (!FitsShiftCut(stage.shift_cut)) return kFarApart;
  if (stage.activation == kLeakyRelu &&
      !(conv.depthwise ? target.alu_leaky_relu : target.conv_leaky_relu)) {
    return "this DPU is built without leaky ReLU";
  }
  return conv.depthwise ? WhyNotOnAlu(conv.window, true, target) : WhyNotOnConv(conv, target);
}

bool EndsInRelu(const xir::Op& op, bool /*inputs_are*/) {
  return IsRelu(ConvArithmeticOf(op).stage.activation);
}

Int8Form Weighted(std::string_view from, Reason (*why_float)(const xir::Op&),
                  xir::Op* (*lower)(Int8Rewrite&)) {
  return {.from = from,
          .why_float = why_float,
          .solve = SolveWeighted,
          .range = RangeRule::kNeedsData,
          .lower = lower,
          .traits = {.weights = true},
          .fuses = {kRelu, kRelu6, kLeakyRelu}};
}

Int8Def Convolution(const char* from, WindowKind window) {
  return {ops::Convolution(fmt::format("{}-fix", from),
                           fmt::format("`{}` in int8, with its activation.", from), xir::kFixed8,
                           window),
          {Weighted(from, NeedsConstantWeights, LowerConvolution)},
          ConvolutionObstacle,
          {EndsInRelu}};
}

}  // namespace

std::vector<Int8Def> Convolutions() {
  Int8Def plain = Convolution("conv2d", {});
  plain.forms.push_back(Weighted("matmul", MatmulObstacle, LowerMatmul));
  return {plain, Convolution("depthwise-conv2d", {.depthwise = true}),
          Convolution("transposed-conv2d", {.transposed = true}),
          Convolution("transposed-depthwise-conv2d", {.depthwise = true, .transposed = true})};
}

}  // namespace dpuforge::int8
