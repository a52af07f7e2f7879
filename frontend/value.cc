#include "frontend/value.h"

#include <algorithm>

#include "base/text.h"
#include "op_registry/strides.h"

namespace dpuforge::frontend {

int Value::Axis(int64_t axis) const { return NormalizeAxis(axis, std::max(rank(), 1)); }

Value Apply(std::string_view type, const Values& operands, xir::Attrs attrs) {
  if (operands.empty()) throw Error("it has no operands");
  std::vector<xir::Op*> ops;
  for (const Value& operand : operands) ops.push_back(&operand.op());
  Builder& builder = operands[0].builder();
  xir::Op& result = builder.Apply(type, ops, std::move(attrs));
  const bool scalar = result.shape() == Shape{1} &&
                      std::ranges::all_of(operands, [](const Value& v) { return v.rank() == 0; });
  return {builder, result, scalar ? Shape() : result.shape()};
}

Value Scalar(const Value& like, double value) {
  return Floats(like, {}, {static_cast<float>(value)});
}

Value Floats(const Value& like, const Shape& shape, const std::vector<float>& values) {
  return {like.builder(), like.builder().Floats(shape, values), shape};
}

Value operator+(const Value& a, const Value& b) { return Apply("add", {a, b}); }
Value operator-(const Value& a, const Value& b) { return Apply("sub", {a, b}); }
Value operator*(const Value& a, const Value& b) { return Apply("mul", {a, b}); }
Value operator/(const Value& a, const Value& b) { return Apply("div", {a, b}); }

Value Reshape(const Value& x, Shape shape) {
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = static_cast<int>(x.elements() / std::max<int64_t>(xir::ElementCount(shape), 1));
  }
  return {x.builder(), x.builder().Reshape(x.op(), shape.empty() ? Shape{1} : shape), shape};
}

Value Flatten(const Value& x, int64_t first_axis, int64_t last_axis) {
  Shape shape = x.op().shape();
  if (x.Axis(first_axis) > x.Axis(last_axis))
    throw Error("axis {} comes after axis {}", first_axis, last_axis);
  *shape.erase(shape.begin() + x.Axis(first_axis), shape.begin() + x.Axis(last_axis)) = -1;
  return Reshape(x, shape);
}

Value Unsqueeze(const Value& x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + NormalizeAxis(axis, x.rank() + 1), 1);
  return Reshape(x, shape);
}

Value Squeeze(const Value& x, const Ints& axes) {
  if (x.rank() == 0) return x;
  Shape shape = x.shape();
  for (const int axis : axes) {
    if (x.size(axis) == 1) shape[x.Axis(axis)] = -1;
  }
  std::erase(shape, -1);
  return Reshape(x, shape);
}

Value Permute(const Value& x, Ints order) {
  if (x.rank() == 0) return x;
  for (int& axis : order) axis = x.Axis(axis);
  return {x.builder(), x.builder().Transpose(x.op(), order)};
}

Value SwapAxes(const Value& x, int64_t a, int64_t b) {
  Ints order = IdentityOrder(x.op().rank());
  std::swap(order[x.Axis(a)], order[x.Axis(b)]);
  return Permute(x, order);
}

Value MoveAxis(const Value& x, int64_t from, int64_t to) {
  Ints order = IdentityOrder(x.op().rank());
  order.erase(order.begin() + x.Axis(from));
  order.insert(order.begin() + x.Axis(to), x.Axis(from));
  return Permute(x, order);
}

Value Concat(const Values& pieces, int64_t axis) {
  if (pieces.size() == 1) return pieces[0];
  if (pieces.empty()) throw Error("it joins no tensors");
  return Apply("concat", pieces, {{"axis", pieces[0].Axis(axis)}});
}

// The axes are kept at first, because only then can a transpose move across the op.
Value Reduce(std::string_view type, const Value& x, Ints axes, bool keep_axes) {
  if (axes.empty()) axes = IdentityOrder(x.op().rank());
  for (int& axis : axes) axis = x.Axis(axis);
  const Value reduced = Apply(type, {x}, {{"axis", axes}, {"keep_dims", true}});
  return keep_axes ? reduced : Squeeze(reduced, axes);
}

}  // namespace dpuforge::frontend
