// Finds hard sigmoid and SiLU in the arithmetic that spells them out.
#include <algorithm>
#include <cmath>
#include <optional>

#include "op_registry/int8/families.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

constexpr int kMaxSteps = 6;
constexpr double kSlack = 1e-6;  // Of constants such as 1 / 6.

// clamp(slope * x + offset, low, high).
struct Ramp {
  xir::Op* x;
  double slope = 1;
  double offset = 0;
  double low = -INFINITY;
  double high = INFINITY;

  [[nodiscard]] double At(double value) const {
    return std::clamp(slope * value + offset, low, high);
  }
  [[nodiscard]] bool is_scaling() const {
    return offset == 0 && std::isinf(low) && std::isinf(high);
  }
};

// The op as a ramp of its input, if it is one.
std::optional<Ramp> RampOf(xir::Op& op) {
  const std::string& type = op.type();
  if (op.data_type() != xir::kFloat32 || op.inputs().empty()) return std::nullopt;
  if (type == "relu") return Ramp{&op.input(), 1, 0, 0};
  if (type == "relu6") return Ramp{&op.input(), 1, 0, 0, 6};
  if (type == "clamp") {
    const float high = op.attr("max", INFINITY);
    const float low = std::min(op.attr("min", -INFINITY), high);
    return low <= high ? std::optional(Ramp{&op.input(), 1, 0, low, high}) : std::nullopt;
  }
  if (op.inputs().size() != 2) return std::nullopt;
  const int side = IsConstant(op.input(0)) ? 1 : 0;
  const xir::Op& constant = op.input(1 - side);
  xir::Op* x = &op.input(side);
  if (!IsConstant(constant) || constant.output().elements() != 1 || x->shape() != op.shape())
    return std::nullopt;
  const double number = ConstantNumbers(constant)[0];
  if (!std::isfinite(number)) return std::nullopt;
  if (type == "add") return Ramp{x, 1, number};
  if (type == "sub") return side == 0 ? Ramp{x, 1, -number} : Ramp{x, -1, number};
  if (type == "max") return Ramp{x, 1, 0, number};
  if (type == "min") return Ramp{x, 1, 0, -INFINITY, number};
  if (type == "mul" && number != 0) return Ramp{x, number};
  if (type == "div" && number != 0 && side == 0) return Ramp{x, 1 / number};
  return std::nullopt;
}

// Follows `ramp` back until it rises from 0 to 1 and passes a half at 0.
xir::Op* AsHardSigmoid(Ramp ramp, Builder& builder) {
  for (int step = 0; step < kMaxSteps; ++step) {
    const std::optional<Ramp> inner = RampOf(*ramp.x);
    if (!inner) return nullptr;
    const auto [low, high] = std::minmax({ramp.At(inner->low), ramp.At(inner->high)});
    ramp = {inner->x, ramp.slope * inner->slope, ramp.slope * inner->offset + ramp.offset, low,
            high};
    if (low != 0 || std::abs(high - 1) > kSlack || std::abs(ramp.offset - 0.5) > kSlack ||
        ramp.slope <= 0 || ramp.slope >= 0.5) {
      continue;
    }
    const auto gain = static_cast<float>(6 * ramp.slope);
    if (std::abs(gain - 1) > kSlack)
      ramp.x = &builder.Add("mul", {ramp.x, &builder.Floats({1}, {gain})});
    return &builder.Add("hard-sigmoid", {ramp.x});
  }
  return nullptr;
}

xir::Op* FindHardSigmoid(xir::Op& op, Builder& builder) { return AsHardSigmoid({&op}, builder); }

// The sixth of a hard swish may stand after the product, or on its other factor.
xir::Op* FindScaledGate(xir::Op& op, Builder& builder) {
  const auto unscaled = [](xir::Op& value) {
    const std::optional<Ramp> ramp = RampOf(value);
    return ramp && ramp->is_scaling() ? *ramp : Ramp{&value};
  };
  const Ramp outer = unscaled(op);
  if (outer.x->type() != "mul" || outer.x->data_type() != xir::kFloat32) return nullptr;
  for (const int side : {0, 1}) {
    const Ramp factor = unscaled(outer.x->input(side));
    const Ramp gate = {&outer.x->input(1 - side), outer.slope * factor.slope};
    if (xir::Op* sigmoid = gate.slope != 1 ? AsHardSigmoid(gate, builder) : nullptr)
      return &builder.Add("mul", {factor.x, sigmoid});
  }
  return nullptr;
}

xir::Op* FindDpuSigmoid(xir::Op& op, Builder& builder) {
  xir::Op* sigmoid = AsHardSigmoid({&op, 1.0 / int8::kHardSigmoidGain}, builder);
  if (sigmoid == nullptr) return nullptr;
  return &builder.Add("mul", {sigmoid, &builder.Floats({1}, {int8::kHardSigmoidGain})});
}

xir::Op* FindSwish(xir::Op& op, Builder& builder) {
  for (int side = 0; op.type() == "mul" && side < 2; ++side) {
    const xir::Op& gate = op.input(1 - side);
    if (gate.type() == "sigmoid" && &gate.input() == &op.input(side))
      return &builder.Add("swish", {&op.input(side)});
  }
  return nullptr;
}

}  // namespace

void RecognizeGates(xir::Graph& graph) {
  Sweep(graph, {FindHardSigmoid, FindScaledGate, FindSwish});
}

void RecognizeDpuGates(xir::Graph& graph) { Sweep(graph, {FindDpuSigmoid}); }

}  // namespace dpuforge::passes
