// Tensor algebra with PyTorch's meaning, on which import rules are written. Each function adds
// the ops for its result to the graph, or computes it at once if its operands are constants.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "op_registry/builder.h"

namespace dpuforge::frontend {

using xir::Ints;
using xir::Shape;

// A tensor in the source model's layout. It may have rank 0, which its op then holds as [1].
class Value {
 public:
  Value(Builder& builder, xir::Op& op) : Value(builder, op, op.shape()) {}
  Value(Builder& builder, xir::Op& op, Shape shape)
      : builder_(&builder), op_(&op), shape_(std::move(shape)) {}

  [[nodiscard]] Builder& builder() const { return *builder_; }
  [[nodiscard]] xir::Op& op() const { return *op_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape_.size()); }
  [[nodiscard]] int elements() const { return static_cast<int>(xir::ElementCount(shape_)); }
  [[nodiscard]] xir::DataType type() const { return op_->data_type(); }

  // Both count from the end if negative. As in PyTorch, a scalar has the axes 0 and -1.
  [[nodiscard]] int Axis(int64_t axis) const;
  [[nodiscard]] int size(int64_t axis) const { return op_->shape()[Axis(axis)]; }

 private:
  Builder* builder_;
  xir::Op* op_;
  Shape shape_;
};

using Values = std::vector<Value>;
using OptionalValue = std::optional<Value>;

// One op of the registry. The result has rank 0 if all operands have.
Value Apply(std::string_view type, const Values& operands, xir::Attrs attrs = {});

// A float constant beside `like`.
Value Scalar(const Value& like, double value);
Value Floats(const Value& like, const Shape& shape, const std::vector<float>& values);

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);

// One extent may be -1.
Value Reshape(const Value& x, Shape shape);
Value Flatten(const Value& x, int64_t first_axis, int64_t last_axis);
Value Unsqueeze(const Value& x, int64_t axis);
// Removes those of `axes` that have length 1.
Value Squeeze(const Value& x, const Ints& axes);
Value Permute(const Value& x, Ints order);
Value SwapAxes(const Value& x, int64_t a, int64_t b);
Value MoveAxis(const Value& x, int64_t from, int64_t to);
Value Concat(const Values& pieces, int64_t axis);

// `type` is a `reduction_` op. No axes means all of them.
Value Reduce(std::string_view type, const Value& x, Ints axes, bool keep_axes);

}  // namespace dpuforge::frontend
