// The algebra of tensors whose sizes depend on the data. The functions of the same names outside
// this namespace come here if an operand or a size is counted.
#pragma once

#include <string>

#include "frontend/algebra/extents.h"

namespace dpuforge::frontend::counted {

// Only elementwise ops.
Value Apply(std::string_view type, const Values& operands, xir::Attrs attrs);

Value Reshape(const Value& x, Extents extents);
Value Slice(const Value& x, int axis, const Value& start, const Value& stop, int64_t step);
Value Concat(const Values& pieces, int axis);
Value Pad(const Value& x, const Values& pads, const Value& fill);

// Indices into an axis, counted from its start. One that is out of range becomes one past the
// bound, which the op that reads it then refuses.
Value Resolved(const Value& indices, const Extent& extent);

Value Take(const Value& x, int axis, const Value& indices);
Value Gather(const Value& x, int axis, const Value& indices);
Value Scatter(const Value& x, int axis, const Value& indices, const Value& source,
              const std::string& reduce);
Value NonZero(const Value& x);
Results Sort(const Value& x, int axis, const Value& count, bool descending);

Value Reduce(std::string_view type, const Value& x, const Ints& axes);  // It keeps the axes.
Value AlongAxis(std::string_view type, const Value& x, int axis);
// `product` multiplies matrices, of which the second is transposed.
Value Multiply(const Value& a, const Value& b,
               const std::function<Value(const Value&, const Value&)>& product);

}  // namespace dpuforge::frontend::counted
