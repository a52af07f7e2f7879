// Tensor algebra with PyTorch's meaning, on which the import rules of every format are written.
// Each function adds the ops for its result to the graph, or computes it at once if its operands
// are constants. This file has the tensors themselves, and elementwise arithmetic.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <functional>
#include "op_registry/builder.h"
#include "op_registry/numeric/selu.h"

namespace dpuforge::frontend {

using xir::Ints;
using xir::Shape;
using Wholes = std::vector<int64_t>;

// A valid use of an operator that its rule does not cover. It is imported as a custom operator.
class Unsupported : public Error {
 public:
  using Error::Error;
};

// Runs the import of one node, and puts `where` in front of its errors. Rules read lists with `at`,
// so that a short list or an unknown choice in a damaged file ends up here.
void ImportStep(std::string_view where, const std::function<void()>& step);

[[noreturn]] void ThrowShapeDependsOnData();
[[noreturn]] void ThrowCounted();
[[noreturn]] void ThrowControlFlow();

// The size of an axis. If it depends on the data, an int64 op counts the rows that are valid, which
// come first, and the rest up to the bound is padding.
struct Extent {
  int bound;
  xir::Op* count = nullptr;

  [[nodiscard]] bool is_counted() const { return count != nullptr; }
  bool operator==(const Extent&) const = default;
};
using Extents = std::vector<Extent>;

// A tensor in the source model's layout. It may have rank 0 or no elements, which an xmodel cannot
// hold; its op then has the shape [1].
//
// If it is counted, the members that would pass off its padding as data throw Error. So a rule that
// was written for fixed sizes either holds for counted ones too, or refuses them.
class Value {
 public:
  Value(Builder& builder, xir::Op& op) : Value(builder, op, op.shape()) {}
  Value(Builder& builder, xir::Op& op, Shape shape)
      : builder_(&builder), op_(&op), shape_(std::move(shape)) {}

  [[nodiscard]] Builder& builder() const { return *builder_; }
  [[nodiscard]] xir::Op& op() const { return *Uncounted().op_; }
  [[nodiscard]] const Shape& shape() const { return Uncounted().shape_; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape_.size()); }
  [[nodiscard]] int elements() const { return static_cast<int>(xir::ElementCount(shape())); }
  [[nodiscard]] bool empty() const { return xir::ElementCount(shape_) == 0; }
  [[nodiscard]] xir::DataType type() const { return op_->data_type(); }
  [[nodiscard]] bool is_float() const { return type() == xir::kFloat32; }
  [[nodiscard]] bool is_constant() const { return !is_counted() && IsConstant(*op_); }

  // Both count from the end if negative. As in PyTorch, a scalar has the axes 0 and -1.
  [[nodiscard]] int Axis(int64_t axis) const;
  [[nodiscard]] int size(int64_t axis) const;

  [[nodiscard]] bool is_counted() const { return !counts_.empty(); }
  [[nodiscard]] Extent extent(int64_t axis) const;
  [[nodiscard]] Extents extents() const;
  // The whole of it, with the shape of its bounds.
  [[nodiscard]] Value padded() const { return {*builder_, *op_, shape_}; }
  // The reverse, which takes only the counts from `extents`.
  [[nodiscard]] Value Counted(const Extents& extents) const;

 private:
  [[nodiscard]] const Value& Uncounted() const;

  Builder* builder_;
  xir::Op* op_;
  Shape shape_;
  std::vector<xir::Op*> counts_;  // For each axis, or empty if none is counted.
};

using Values = std::vector<Value>;
using OptionalValue = std::optional<Value>;

// What an import rule returns: one value, or a list.
struct Results : Values {
  Results() = default;
  Results(Value value) : Values{std::move(value)} {}
  Results(Values values) : Values(std::move(values)) {}
  Results(std::initializer_list<Value> values) : Values(values) {}
};

// Throws Error if `count` is negative or more elements than a tensor can have.
[[nodiscard]] int CheckedCount(int64_t count);

// Constants.
Value Constant(Builder& builder, Array array);
Value Empty(Builder& builder, Shape shape, xir::DataType type);
Value Floats(Builder& builder, const Shape& shape, const std::vector<float>& values);
Value Integers(Builder& builder, const Shape& shape, const Wholes& values);
Value Scalar(Builder& builder, double value);
Value Whole(Builder& builder, int64_t value);
Value Arange(Builder& builder, int64_t count);  // 0, 1, ... as int64.

// The elements of a constant. Both throw Error for a value that is only known at run time.
[[nodiscard]] std::vector<double> NumbersOf(const Value& x);
[[nodiscard]] Wholes WholesOf(const Value& x);
// With the nearest that an int holds in place of each that it does not.
[[nodiscard]] Ints Narrowed(const Wholes& values);
// The value of a constant with one element.
[[nodiscard]] std::optional<double> AsNumber(const Value& x);

// One op of the registry. The result has rank 0 if all operands have.
Value Apply(std::string_view type, const Values& operands, xir::Attrs attrs = {});

Value Cast(const Value& x, xir::DataType type);
inline Value ToFloat(const Value& x) { return Cast(x, xir::kFloat32); }
// As float32 or int64, the types that kernels compute in.
inline Value Widen(const Value& x) { return x.is_float() ? x : Cast(x, xir::kInt64); }

// An op of floats.
Value Function(std::string_view type, const Value& x, xir::Attrs attrs = {});
// An op of two operands, as floats if either is one, and otherwise as int64.
Value Binary(std::string_view type, const Value& a, const Value& b);

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);  // Always of floats.
Value operator-(const Value& x);
// These give floats, and leave out what would change nothing.
Value operator+(const Value& a, double b);
Value operator*(const Value& a, double b);
Value operator/(const Value& a, double b);
Value operator/(double a, const Value& b);
// Elementwise, to booleans.
Value operator<(const Value& a, const Value& b);
Value operator<=(const Value& a, const Value& b);
Value Equal(const Value& a, const Value& b);
Value Not(const Value& x);
// `type` is a `bit-` op, applied to whether each operand differs from 0.
Value Logical(std::string_view type, const Value& a, const Value& b);

Value Where(const Value& condition, const Value& a, const Value& b);
// If the bounds cross, `high` wins.
Value Clamp(const Value& x, const OptionalValue& low, const OptionalValue& high);
Value Clamp(const Value& x, double low, double high);
Value Abs(const Value& x);
Value Sign(const Value& x);
Value Pow(const Value& x, const Value& exponent);
Value IsNan(const Value& x);
Value IsInfinite(const Value& x);
// `type` is `floor` or another op that leaves integers as they are.
Value Round(std::string_view type, const Value& x);
// gain * (x, or alpha * (exp(x * input_gain) - 1) below 0).
Value Elu(const Value& x, double alpha, double gain, double input_gain);

}  // namespace dpuforge::frontend
