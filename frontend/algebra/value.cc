#include "frontend/algebra/value.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/interrupt.h"
#include "frontend/algebra/counted.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend {
namespace {

constexpr const char* kWayOut =
    "cut the model before it, or wrap that code with dpuforge.register_custom_op";

xir::DataType CommonType(const Value& a, const Value& b) {
  return a.is_float() || b.is_float() ? xir::kFloat32 : xir::kInt64;
}

Value FromBytes(Builder& builder, const Shape& shape, xir::DataType type, xir::Bytes bytes) {
  if (xir::ElementCount(shape) == 0) return Empty(builder, shape, type);
  return {builder, builder.Constant(shape, type, std::move(bytes)), shape};
}

void RequireConstant(const Value& x) {
  if (!x.is_constant()) ThrowShapeDependsOnData();
}

// The op on single elements gives the type.
Value ApplyToNothing(std::string_view type, Values operands, xir::Attrs attrs) {
  if (FindOpDef(type) == nullptr || FindOpDef(type)->layout != Layout::kAny)
    throw Error("it works on a tensor with no elements, which an xmodel cannot hold");
  Builder& builder = operands[0].builder();
  Shape shape;
  std::vector<xir::Op*> ops;
  for (const Value& operand : operands) {
    shape = BroadcastShape(shape, operand.shape());
    ops.push_back(&Empty(builder, {0}, operand.type()).op());
  }
  return Empty(builder, shape, builder.Add(type, ops, std::move(attrs)).data_type());
}

}  // namespace

void ImportStep(std::string_view where, const std::function<void()>& step) {
  CheckInterrupt();
  WithContext(where, [&] {
    try {
      step();
    } catch (const std::out_of_range&) {
      throw Error("an argument is missing, too short, or not one of the known choices");
    }
  });
}

void ThrowShapeDependsOnData() {
  throw Error("a shape here depends on the values in a tensor, and has no bound; {}", kWayOut);
}

void ThrowCounted() {
  throw Error(
      "it works on a tensor whose size depends on the data, which this operator cannot do; {}",
      kWayOut);
}

void ThrowControlFlow() {
  throw Error("it branches or loops on the values in a tensor, which an xmodel cannot do; {}",
              kWayOut);
}

int Value::Axis(int64_t axis) const { return NormalizeAxis(axis, std::max(rank(), 1)); }

int Value::size(int64_t axis) const {
  const int index = Axis(axis);
  if (is_counted() && counts_[index] != nullptr) ThrowCounted();
  return shape_.empty() ? 1 : shape_[index];
}

Extent Value::extent(int64_t axis) const {
  return {padded().size(axis), is_counted() ? counts_[Axis(axis)] : nullptr};
}

Extents Value::extents() const {
  Extents all;
  for (int axis = 0; axis < rank(); ++axis) all.push_back(extent(axis));
  return all;
}

Value Value::Counted(const Extents& extents) const {
  Value result = padded();
  for (int axis = 0; axis < rank(); ++axis) {
    if (!extents.at(axis).is_counted() || shape_[axis] == 0) continue;
    result.counts_.resize(rank());
    result.counts_[axis] = extents[axis].count;
  }
  return result;
}

const Value& Value::Uncounted() const {
  if (is_counted()) ThrowCounted();
  return *this;
}

int CheckedCount(int64_t count) {
  if (count < 0) throw Error("an extent cannot be {}", count);
  if (count > xir::kMaxTensorBytes / 8)
    throw Error("{} elements are past the limit of 2 GiB", count);
  return static_cast<int>(count);
}

Value Constant(Builder& builder, Array array) {
  return FromBytes(builder, array.shape, array.type, xir::Bytes(std::move(array.data)));
}

Value Empty(Builder& builder, Shape shape, xir::DataType type) {
  for (const int extent : shape) (void)CheckedCount(extent);
  return {builder, builder.Constant(Array({1}, type)), std::move(shape)};
}

Value Floats(Builder& builder, const Shape& shape, const std::vector<float>& values) {
  return FromBytes(builder, shape, xir::kFloat32, xir::Bytes::Of(values));
}

Value Integers(Builder& builder, const Shape& shape, const Wholes& values) {
  return FromBytes(builder, shape, xir::kInt64, xir::Bytes::Of(values));
}

Value Scalar(Builder& builder, double value) {
  return Floats(builder, {}, {static_cast<float>(value)});
}
Value Whole(Builder& builder, int64_t value) { return Integers(builder, {}, {value}); }

Value Arange(Builder& builder, int64_t count) {
  Wholes values(CheckedCount(count));
  std::iota(values.begin(), values.end(), 0);
  return Integers(builder, {static_cast<int>(count)}, values);
}

std::vector<double> NumbersOf(const Value& x) {
  RequireConstant(x);
  return x.empty() ? std::vector<double>() : ConstantNumbers(x.op());
}

Wholes WholesOf(const Value& x) {
  RequireConstant(x);
  const auto values = ConstantValues<int64_t>(Cast(x, xir::kInt64).op()).first(x.elements());
  return {values.begin(), values.end()};
}

Ints Narrowed(const Wholes& values) {
  Ints narrow;
  for (const int64_t value : values)
    narrow.push_back(static_cast<int>(std::clamp<int64_t>(value, -INT32_MAX, INT32_MAX)));
  return narrow;
}

std::optional<double> AsNumber(const Value& x) {
  return x.is_constant() && x.elements() == 1 ? std::optional(NumbersOf(x)[0]) : std::nullopt;
}

Value Apply(std::string_view type, const Values& operands, xir::Attrs attrs) {
  if (operands.empty()) throw Error("it has no operands");
  if (std::ranges::any_of(operands, &Value::is_counted))
    return counted::Apply(type, operands, std::move(attrs));
  if (std::ranges::any_of(operands, &Value::empty))
    return ApplyToNothing(type, operands, std::move(attrs));
  std::vector<xir::Op*> ops;
  for (const Value& operand : operands) ops.push_back(&operand.op());
  Builder& builder = operands[0].builder();
  xir::Op& result = builder.Apply(type, ops, std::move(attrs));
  const bool scalar = result.shape() == Shape{1} &&
                      std::ranges::all_of(operands, [](const Value& v) { return v.rank() == 0; });
  return {builder, result, scalar ? Shape() : result.shape()};
}

Value Cast(const Value& x, xir::DataType type) {
  if (x.type() == type) return x;
  if (x.is_counted()) return Cast(x.padded(), type).Counted(x.extents());
  // A boolean survives any cast, so a detour through another type can be skipped.
  const bool detour = x.op().type() == "cast" && x.op().input().data_type() == xir::kBool;
  if (detour) return Cast({x.builder(), x.op().input(), x.shape()}, type);
  return Apply("cast", {x}, {{"data_type", type.name()}});
}

Value Function(std::string_view type, const Value& x, xir::Attrs attrs) {
  return Apply(type, {ToFloat(x)}, std::move(attrs));
}

Value Binary(std::string_view type, const Value& a, const Value& b) {
  return Apply(type, {Cast(a, CommonType(a, b)), Cast(b, CommonType(a, b))});
}

Value operator+(const Value& a, const Value& b) { return Binary("add", a, b); }
Value operator-(const Value& a, const Value& b) { return Binary("sub", a, b); }
Value operator*(const Value& a, const Value& b) { return Binary("mul", a, b); }
Value operator/(const Value& a, const Value& b) { return Binary("div", ToFloat(a), b); }
Value operator-(const Value& x) { return x * Whole(x.builder(), -1); }

Value operator+(const Value& a, double b) {
  return b == 0 ? ToFloat(a) : a + Scalar(a.builder(), b);
}
Value operator*(const Value& a, double b) {
  return b == 1 ? ToFloat(a) : a * Scalar(a.builder(), b);
}
Value operator/(const Value& a, double b) {
  return b == 1 ? ToFloat(a) : a / Scalar(a.builder(), b);
}
Value operator/(double a, const Value& b) { return Scalar(b.builder(), a) / b; }

Value operator<(const Value& a, const Value& b) { return Binary("less", a, b); }
Value operator<=(const Value& a, const Value& b) { return Binary("less-equal", a, b); }
Value Equal(const Value& a, const Value& b) { return Binary("equal", a, b); }
Value Not(const Value& x) { return Equal(x, Whole(x.builder(), 0)); }

Value Logical(std::string_view type, const Value& a, const Value& b) {
  return Cast(Binary(type, Cast(a, xir::kBool), Cast(b, xir::kBool)), xir::kBool);
}

Value Where(const Value& condition, const Value& a, const Value& b) {
  const xir::DataType type = a.type() == b.type() ? a.type() : CommonType(a, b);
  return Apply("where", {Cast(condition, xir::kBool), Cast(a, type), Cast(b, type)});
}

Value Clamp(const Value& x, const OptionalValue& low, const OptionalValue& high) {
  const auto number = [&](const OptionalValue& bound, double absent) {
    if (!bound) return absent;
    return bound->rank() <= x.rank() ? AsNumber(*bound).value_or(NAN) : NAN;
  };
  const double least = number(low, -INFINITY);
  const double most = number(high, INFINITY);
  if (x.is_float() && !std::isnan(least) && !std::isnan(most)) return Clamp(x, least, most);
  const Value raised = low ? Binary("max", x, *low) : x;
  return high ? Binary("min", raised, *high) : raised;
}

Value Clamp(const Value& x, double low, double high) {
  return Function("clamp", x,
                  {{"min", static_cast<float>(low)}, {"max", static_cast<float>(high)}});
}

Value Abs(const Value& x) { return x.is_float() ? Function("abs", x) : Binary("max", x, -x); }

Value Sign(const Value& x) {
  const Value zero = Whole(x.builder(), 0);
  return Cast((zero < x) - (x < zero), x.type());
}

Value Pow(const Value& x, const Value& exponent) {
  const double power =
      exponent.rank() == 0 && x.is_float() ? AsNumber(exponent).value_or(NAN) : NAN;
  if (power == 1) return x;
  if (power == 2) return x * x;
  if (power == 3) return x * x * x;
  if (power == 0.5) return Function("sqrt", x);
  if (power == -0.5) return 1 / Function("sqrt", x);
  return Binary("pow", x, exponent);
}

Value IsNan(const Value& x) { return Binary("not-equal", x, x); }
Value IsInfinite(const Value& x) { return Equal(Abs(x), Scalar(x.builder(), INFINITY)); }
Value Round(std::string_view type, const Value& x) { return x.is_float() ? Function(type, x) : x; }

Value Elu(const Value& x, double alpha, double gain, double input_gain) {
  if (input_gain == 1) return Function("elu", x, {{"alpha", static_cast<float>(alpha)}}) * gain;
  return Where(Whole(x.builder(), 0) < x, x, Function("expm1", x * input_gain) * alpha) * gain;
}

}  // namespace dpuforge::frontend
