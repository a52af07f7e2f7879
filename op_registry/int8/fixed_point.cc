#include "op_registry/int8/fixed_point.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "dpu/limits.h"
#include "op_registry/attributes.h"
#include "op_registry/numeric/array.h"
#include "op_registry/window.h"

namespace dpuforge {
namespace {

using dpu::Activation;

constexpr std::array<std::pair<Activation, std::string_view>, 4> kActivationNames = {
    {{Activation::kNone, "NONE"},
     {Activation::kRelu, "RELU"},
     {Activation::kRelu6, "RELU6"},
     {Activation::kLeakyRelu, "LEAKYRELU"}}};

HardGate GateOf(const xir::Op& op, bool swish) {
  const int input = op.attr<int>("hsigmoid_in");
  if (input < 0 || input > dpu::kMaxShiftBias) throw Error("hsigmoid_in cannot be {}", input);
  const int sigmoid = swish ? dpu::kHardSigmoidPosition : PositionOf(op);
  return {input, dpu::kSixthShift + input - sigmoid,
          swish ? std::optional(input + sigmoid - PositionOf(op)) : std::nullopt};
}

Slope SlopeOf(const xir::Op& op) {
  const Slope slope = {op.attr<int>("prelu_in"), op.attr<int>("prelu_shift")};
  if (slope.numerator < INT16_MIN || slope.numerator > INT16_MAX || slope.shift < 0 ||
      slope.shift > dpu::kMaxShiftCut) {
    throw Error("its slope cannot be {} / 2^{}", slope.numerator, slope.shift);
  }
  return slope;
}

}  // namespace

int PositionOf(const xir::Op& op) {
  const xir::Attrs& attrs = op.attrs().Has("fix_point") ? op.attrs() : op.output().attrs;
  const int* position = attrs.Find<int>("fix_point");
  if (position == nullptr) throw Error("tensor '{}' has no fix_point", op.output().name);
  if (*position < -kMaxPosition || *position > kMaxPosition) {
    throw Error("tensor '{}' has fix_point {}, beyond the limit of {}", op.output().name, *position,
                kMaxPosition);
  }
  return *position;
}

xir::Attrs FixAttrs(int position) {
  return {
      {"fix_point", position}, {"bit_width", 8}, {"if_signed", true}, {"round_mode", "DPU_ROUND"}};
}

Activation ActivationOf(const xir::Op& op) {
  const auto name = op.attr<std::string>("nonlinear", "");
  if (name.empty()) return Activation::kNone;
  for (const auto& [activation, known] : kActivationNames) {
    if (name != known) continue;
    // At finer positions saturation comes before 6, and the fixed ceiling would come too early.
    if (activation == Activation::kRelu6 && PositionOf(op) > dpu::kRelu6Position)
      return Activation::kRelu;
    return activation;
  }
  throw Error("a DPUCZDX8G has no activation '{}'", name);
}

void SetActivation(xir::Attrs& attrs, Activation activation) {
  const auto* entry =
      std::ranges::find(kActivationNames, activation, [](const auto& e) { return e.first; });
  attrs.Set("nonlinear", std::string(entry->second));
  if (activation == Activation::kLeakyRelu) attrs.Set("LEAKYRELU_alpha", dpu::kLeakySlope);
}

int8_t ConvArithmetic::Finish(int64_t sum, int8_t bias) const {
  const int64_t total = stage.Accumulate(sum, StoredBias(bias));
  if (slope && total < 0)
    return dpu::Requantize(total * slope->numerator, stage.shift_cut + 1 + slope->shift);
  const int8_t result = stage.Finish(sum, StoredBias(bias));
  return gate ? (*gate)(result) : result;
}

ConvArithmetic ConvArithmeticOf(const xir::Op& op) {
  ConvArithmetic arithmetic;
  const auto name = op.attr<std::string>("nonlinear", "");
  if (name == "HSIGMOID" || name == "HSWISH") {
    arithmetic.gate = GateOf(op, name == "HSWISH");
  } else if (name != "PRELU") {
    arithmetic.stage.activation = ActivationOf(op);
  } else if (const Slope slope = SlopeOf(op);
             std::ldexp(slope.numerator, -slope.shift) == dpu::kLeakySlope) {
    arithmetic.stage.activation = Activation::kLeakyRelu;
  } else {
    arithmetic.slope = slope;
  }
  const int sum_position = PositionOf(op.input()) + PositionOf(op.input(0, "weights"));
  const auto bias = op.inputs("bias");
  const int shift_bias = bias.empty() ? 0 : sum_position - PositionOf(*bias[0]) + 1;
  const int shift_cut =
      sum_position - (arithmetic.gate ? arithmetic.gate->input_position : PositionOf(op));
  if (shift_cut < 0 || shift_bias > dpu::kMaxShiftBias) {
    throw Error("its fix positions give shift_cut {} and shift_bias {}, which no DPU can apply",
                shift_cut, shift_bias);
  }
  arithmetic.stage.shift_bias = std::max(shift_bias, 0);
  arithmetic.stage.shift_cut = shift_cut;
  arithmetic.dropped_bias_bits = std::clamp(-shift_bias, 0, 7);
  return arithmetic;
}

std::vector<int8_t> StoredBiases(const xir::Op& op) {
  std::vector<int8_t> stored(op.shape().back());
  const ConvArithmetic arithmetic = ConvArithmeticOf(op);
  for (const xir::Op* bias : op.inputs("bias")) {
    std::ranges::transform(ConstantValues<int8_t>(*bias), stored.begin(),
                           [&](int8_t b) { return arithmetic.StoredBias(b); });
  }
  return stored;
}

PoolArithmetic PoolArithmeticOf(const xir::Op& op) {
  const auto& type = op.attr<std::string>("type");
  const int shift = RescaleShift(op.input(), op);
  if (type == "MAX") return {false, 1, shift};
  if (type != "AVG") throw Error("type cannot be '{}'", type);
  const Window window = ReadWindow(op);
  const dpu::Reciprocal reciprocal = dpu::PoolReciprocal(window.h.kernel, window.w.kernel);
  return {true, reciprocal.multiplier, shift + reciprocal.shift};
}

EltwiseArithmetic EltwiseArithmeticOf(const xir::Op& op) {
  const auto type = op.attr<std::string>("type", op.type() == "depthwise-fix" ? "MUL" : "ADD");
  if (type != "ADD" && type != "MUL") throw Error("type cannot be '{}'", type);
  EltwiseArithmetic arithmetic = {
      .multiply = type == "MUL", .read_shifts = {}, .activation = ActivationOf(op)};
  for (const xir::Op* input : op.inputs()) arithmetic.read_shifts.push_back(PositionOf(*input));
  std::vector<int>& shifts = arithmetic.read_shifts;
  if (arithmetic.multiply) {
    if (shifts.size() != 2) throw Error("a multiplication takes two operands");
    arithmetic.shift = shifts[0] + shifts[1] - PositionOf(op);
    shifts = {0, 0};
  } else {
    const int coarsest = std::ranges::min(shifts);
    for (int& shift : shifts) shift -= coarsest;
    arithmetic.shift = coarsest - PositionOf(op);
  }
  return arithmetic;
}

PreluArithmetic PreluArithmeticOf(const xir::Op& op) {
  const int shift = RescaleShift(op.input(), op);
  return {shift, shift + PositionOf(op.input(1))};
}

RampsArithmetic RampsArithmeticOf(const xir::Op& op) {
  const RampKind kind = RampKind::Of(op);
  const auto& weights = op.attr<xir::Bytes>("weights");
  const auto& biases = op.attr<xir::Bytes>("biases");
  const dpu::OutputStage stage = {op.attr<int>("shift_bias"), op.attr<int>("shift_cut"),
                                  kind.is_signed ? Activation::kNone : Activation::kRelu};
  if (stage.shift_bias < 0 || stage.shift_bias > dpu::kMaxShiftBias || stage.shift_cut < 0 ||
      stage.shift_cut > dpu::kMaxConvShift) {
    throw Error("no DPU can apply shift_cut {} and shift_bias {}", stage.shift_cut,
                stage.shift_bias);
  }
  if (!kind.gates && PositionOf(op) != kLevelPosition)
    throw Error("its result must have fix position {}", kLevelPosition);
  return {kind,    CountRamps(weights.view().size(), biases.view().size(), op.shape().back()),
          weights, biases,
          stage,   RescaleShift(op.input(), op) + kLevelPosition};
}

int SelectedAxis(const xir::Op& op) {
  if (op.type() == "argmax-fix") return AxisOf(op);
  const auto& axes = op.attr<xir::Ints>("axis");
  if (axes.size() != 1) throw Error("it must reduce exactly one axis");
  return NormalizeAxis(axes[0], op.input().rank());
}

}  // namespace dpuforge
