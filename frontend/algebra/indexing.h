// Reading and writing elements by index. Nothing is written in place: a write gives a new tensor.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "frontend/algebra/shapes.h"

namespace dpuforge::frontend {

// The axis is replaced by those of `indices`.
Value Take(const Value& x, int64_t axis, const Value& indices);
Value Take(const Value& x, int64_t axis, const Wholes& indices);

// PyTorch's `gather` and `scatter`. `reduce` is "none", "add", "mul", "max" or "min".
Value Gather(const Value& x, int64_t axis, const Value& indices);
Value Scatter(const Value& x, int64_t axis, const Value& indices, const Value& source,
              const std::string& reduce);

// x[indices] and x[indices] = values, with an entry for each leading axis; an absent one is `:`.
using Subscripts = std::vector<OptionalValue>;
Value Index(const Value& x, const Subscripts& indices);
Value IndexPut(const Value& x, const Subscripts& indices, const Value& values,
               const std::string& reduce);

// Neighbouring rows along one axis; at least one.
struct Band {
  int axis;
  int start;
  int count;
};

// `base` with `pieces`, which do not overlap, in place of the rows from their keys on.
Value ReplaceBands(const Value& base, int axis, const std::map<int, Value>& pieces);

// `base` with `values` in the places that a view of it shows. `view` maps any tensor of the base's
// shape to that view.
Value WriteThrough(const Value& base, const std::function<Value(const Value&)>& view,
                   const Value& values);

// The coordinates of the elements that are not 0, as [count, rank].
Value NonZero(const Value& x);

// The first `count` elements along the axis in sorted order, and their indices.
Results Sort(const Value& x, int64_t axis, int64_t count, bool descending);
// The same with a scalar that may be computed.
Results Sort(const Value& x, int64_t axis, const Value& count, bool descending);

}  // namespace dpuforge::frontend
