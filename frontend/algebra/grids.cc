#include "frontend/algebra/grids.h"

#include <algorithm>
#include <cmath>

namespace dpuforge::frontend {
namespace {

// On the levels: the name of the `fake-quantize` op with the same meaning, which nothing reads yet.
constexpr std::string_view kTwinAttr = "dequantized";

bool AreEqual(const xir::Op& op, const Value& value) {
  return &op == &value.op() ||
         (IsConstant(op) && value.is_constant() && ConstantNumbers(op) == NumbersOf(value) &&
          (value.elements() == 1 ||
           std::ranges::equal(std::span(op.shape()).last(std::min(op.rank(), value.rank())),
                              value.shape())));
}

}  // namespace

Value FakeQuantize(const Value& x, const Value& step, const Value& zero, double low, double high) {
  return Apply("fake-quantize", {ToFloat(x), ToFloat(step), ToFloat(zero)},
               {{"min", static_cast<float>(low)}, {"max", static_cast<float>(high)}});
}

Value ToLevels(const Value& x, const Value& step, const Value& zero, double low, double high,
               xir::DataType type) {
  const Value levels = Cast(Clamp(Function("round", x / step) + ToFloat(zero), low, high), type);
  if (!levels.is_constant())
    levels.op().attrs().Set(kTwinAttr, FakeQuantize(x, step, zero, low, high).op().name());
  return levels;
}

Value FromLevels(const Value& levels, const Value& step, const Value& zero) {
  // Brevitas narrows the levels with a Clip.
  double low = -INFINITY;
  double high = INFINITY;
  const xir::Op* op = &levels.op();
  for (; !op->attrs().Has(kTwinAttr); op = &op->input()) {
    const bool bounds = (op->type() == "max" || op->type() == "min") && IsConstant(op->input(1)) &&
                        op->input(1).output().elements() == 1;
    if (bounds && op->type() == "max") low = std::max(low, ConstantNumbers(op->input(1))[0]);
    if (bounds && op->type() == "min") high = std::min(high, ConstantNumbers(op->input(1))[0]);
    if (!bounds && !(op->type() == "cast" &&
                     (op->data_type() == xir::kInt64 || op->data_type() == levels.type())))
      break;
  }
  const xir::Op* twin = levels.builder().graph().Find(op->attr<std::string>(kTwinAttr, ""));
  if (twin == nullptr || op->data_type() != levels.type() || !AreEqual(twin->input(1), step) ||
      !AreEqual(twin->input(2), zero))
    return (ToFloat(levels) - ToFloat(zero)) * step;
  return FakeQuantize({levels.builder(), twin->input(), levels.shape()}, step, zero,
                      std::max<double>(low, twin->attr<float>("min")),
                      std::min<double>(high, twin->attr<float>("max")));
}

}  // namespace dpuforge::frontend
