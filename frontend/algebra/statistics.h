// Reductions, and the normalisations built on them. No axes means all of them.
#pragma once

#include "frontend/algebra/shapes.h"

namespace dpuforge::frontend {

// `type` is a `reduction_` op.
Value Reduce(std::string_view type, const Value& x, Ints axes, bool keep_axes);
// `type` is `argmax` or `argmin`.
Value FindExtreme(std::string_view type, const Value& x, int64_t axis, bool keep_axis);
Value Variance(const Value& x, const Ints& axes, bool keep_axes, double correction);
Value VectorNorm(const Value& x, double order, const Ints& axes, bool keep_axes);
Value LogSumExp(const Value& x, const Ints& axes, bool keep_axes);
// An op that keeps the shape and works along one axis: a softmax or a scan.
Value AlongAxis(std::string_view type, const Value& x, int64_t axis);

// A scan, perhaps from the far end. With an `identity`, each element is left out of its own result.
Value Scan(std::string_view type, const Value& x, int64_t axis, bool reverse,
           const OptionalValue& identity);

// x / (bias + gain * the sum of the squares of `size` neighbours)^power.
struct Response {
  double bias;
  double gain;
  double power;
};
Value LocalResponse(const Value& x, int64_t axis, int size, const Response& response);

struct Affine {
  OptionalValue gain;
  OptionalValue offset;
};

// Channels are axis 1.
Value BatchNorm(const Value& x, const Affine& affine, const Value& mean, const Value& variance,
                double epsilon);
Value GroupNorm(const Value& x, int64_t groups, const Affine& affine, double epsilon);
// Both work over the last `axes` axes.
Value LayerNorm(const Value& x, int axes, const Affine& affine, double epsilon);
Value RmsNorm(const Value& x, int axes, const OptionalValue& gain, double epsilon);

[[nodiscard]] Ints LastAxes(int count);
[[nodiscard]] Ints AllAxesBut(const Value& x, const Ints& kept);

}  // namespace dpuforge::frontend
