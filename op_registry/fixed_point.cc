#include "op_registry/fixed_point.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "dpu/limits.h"
#include "op_registry/array.h"
#include "op_registry/window.h"

namespace dpuforge {
namespace {

using dpu::Activation;

constexpr std::array<std::pair<Activation, std::string_view>, 4> kActivationNames = {
    {{Activation::kNone, "NONE"},
     {Activation::kRelu, "RELU"},
     {Activation::kRelu6, "RELU6"},
     {Activation::kLeakyRelu, "LEAKYRELU"}}};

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

ConvArithmetic ConvArithmeticOf(const xir::Op& op) {
  const int sum_position = PositionOf(op.input()) + PositionOf(op.input(0, "weights"));
  const auto bias = op.inputs("bias");
  const int shift_bias = bias.empty() ? 0 : sum_position - PositionOf(*bias[0]) + 1;
  const int shift_cut = sum_position - PositionOf(op);
  if (shift_cut < 0 || shift_bias > dpu::kMaxShiftBias) {
    throw Error("its fix positions give shift_cut {} and shift_bias {}, which no DPU can apply",
                shift_cut, shift_bias);
  }
  return {{std::max(shift_bias, 0), shift_cut, ActivationOf(op)}, std::clamp(-shift_bias, 0, 7)};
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

}  // namespace dpuforge
