#include "frontend/algebra/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/algebra/counted.h"
#include "frontend/algebra/resizing.h"

namespace dpuforge::frontend {
namespace {

Ints Normalized(const Value& x, Ints axes) {
  if (axes.empty()) return IdentityOrder(std::max(x.rank(), 1));
  for (int& axis : axes) axis = x.Axis(axis);
  return axes;
}

Value DropAxes(const Value& reduced, const Ints& axes, bool keep_axes) {
  return keep_axes ? reduced : Squeeze(reduced, Normalized(reduced, axes));
}

Value ReduceNothing(std::string_view type, const Value& x, const Ints& axes) {
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  const xir::Map<double> identities = {{"reduction_sum", 0},
                                       {"reduction_product", 1},
                                       {"reduction_mean", NAN},
                                       {"reduction_max", -INFINITY},
                                       {"reduction_min", INFINITY}};
  const double identity = identities.find(type)->second;
  if (!x.is_float() && !std::isfinite(identity))
    throw Error("it has no result for a tensor with no elements");
  return Expand(Cast(Scalar(x.builder(), identity), x.type()), shape);
}

// A gain and an offset for each of the elements of `shape`, as two lists.
Values AffineLists(const Value& x, const Affine& affine, const Shape& shape) {
  return {Reshape(Expand(ToFloat(affine.gain.value_or(Scalar(x.builder(), 1))), shape), {-1}),
          Reshape(Expand(ToFloat(affine.offset.value_or(Scalar(x.builder(), 0))), shape), {-1})};
}

}  // namespace

// The axes are kept at first, because only then can a transpose move across the op.
Value Reduce(std::string_view type, const Value& x, Ints axes, bool keep_axes) {
  axes = Normalized(x, axes);
  const Value wide = type == "reduction_mean" ? ToFloat(x) : Widen(x);
  if (x.is_counted()) return DropAxes(counted::Reduce(type, wide, axes), axes, keep_axes);
  return DropAxes(x.empty() ? ReduceNothing(type, wide, axes)
                            : Apply(type, {wide}, {{"axis", axes}, {"keep_dims", true}}),
                  axes, keep_axes);
}

Value FindExtreme(std::string_view type, const Value& x, int64_t axis, bool keep_axis) {
  return DropAxes(AlongAxis(type, x, axis), {x.Axis(axis)}, keep_axis);
}

Value Variance(const Value& x, const Ints& axes, bool keep_axes, double correction) {
  double count = 1;
  for (const int axis : Normalized(x, axes)) count *= x.size(axis);
  const Value centred = x - Reduce("reduction_mean", x, axes, true);
  return Reduce("reduction_sum", centred * centred, axes, keep_axes) /
         std::max(count - correction, 0.0);
}

Value VectorNorm(const Value& x, double order, const Ints& axes, bool keep_axes) {
  Builder& builder = x.builder();
  if (std::isinf(order))
    return Reduce(order > 0 ? "reduction_max" : "reduction_min", Abs(x), axes, keep_axes);
  if (order == 0) return Reduce("reduction_sum", Cast(x, xir::kBool), axes, keep_axes);
  const Value powers = Pow(ToFloat(order == 2 ? x : Abs(x)), Scalar(builder, order));
  return Pow(Reduce("reduction_sum", powers, axes, keep_axes), Scalar(builder, 1 / order));
}

Value LogSumExp(const Value& x, const Ints& axes, bool keep_axes) {
  const Value largest = Reduce("reduction_max", ToFloat(x), axes, true);
  const Value shift = Where(IsInfinite(largest), Scalar(x.builder(), 0), largest);
  const Value sum = Reduce("reduction_sum", Function("exp", x - shift), axes, true);
  return DropAxes(Function("log", sum) + shift, axes, keep_axes);
}

Value AlongAxis(std::string_view type, const Value& x, int64_t axis) {
  if (x.is_counted()) return counted::AlongAxis(type, Widen(x), x.Axis(axis));
  return Apply(type, {Widen(x)}, {{"axis", x.Axis(axis)}});
}

Value Scan(std::string_view type, const Value& x, int64_t axis, bool reverse,
           const OptionalValue& identity) {
  const int index = x.Axis(axis);
  const Ints reversed = reverse ? Ints{index} : Ints();
  Value result = AlongAxis(type, Flip(x, reversed), index);
  Ints shift(size_t{2} * result.rank());
  shift.at(2 * index) = 1;
  shift.at(2 * index + 1) = -1;
  if (identity) result = Pad(result, shift, PadMode::kConstant, *identity);
  return Flip(result, reversed);
}

Value LocalResponse(const Value& x, int64_t axis, int size, const Response& response) {
  const int channels = x.size(axis);
  (void)CheckedCount(int64_t{channels} * std::min(size, channels));
  Taps window;
  for (int c = 0; c < channels; ++c, window.EndOutput()) {
    for (int k = std::max(c - (size - 1) / 2, 0); k <= std::min(c + size / 2, channels - 1); ++k)
      window.Add(k, response.gain);
  }
  return x /
         Pow(Resample(x * x, axis, window) + response.bias, Scalar(x.builder(), response.power));
}

Value BatchNorm(const Value& x, const Affine& affine, const Value& mean, const Value& variance,
                double epsilon) {
  Builder& builder = x.builder();
  const Value factor =
      affine.gain.value_or(Scalar(builder, 1)) / Function("sqrt", variance + epsilon);
  const Value shift = affine.offset.value_or(Scalar(builder, 0)) - mean * factor;
  const int axis = x.rank() > 1 ? 1 : 0;
  return x * Along(factor, x, axis) + Along(shift, x, axis);
}

Value GroupNorm(const Value& x, int64_t groups, const Affine& affine, double epsilon) {
  const Values lists = AffineLists(x, affine, {x.size(1)});
  const xir::Attrs attrs = {{"num_groups", CheckedCount(groups)},
                            {"epsilon", static_cast<float>(epsilon)}};
  return MoveAxis(Apply("group_norm", {MoveAxis(x, 1, -1), lists[0], lists[1]}, attrs), -1, 1);
}

Value LayerNorm(const Value& x, int axes, const Affine& affine, double epsilon) {
  const Value rows = Expand(Flatten(x, -axes, -1), {1, 1});
  const Shape row(x.shape().end() - axes, x.shape().end());
  if (affine.gain.value_or(Scalar(x.builder(), 1)).rank() > axes ||
      affine.offset.value_or(Scalar(x.builder(), 0)).rank() > axes) {
    return LayerNorm(x, axes, {}, epsilon) * affine.gain.value_or(Scalar(x.builder(), 1)) +
           affine.offset.value_or(Scalar(x.builder(), 0));
  }
  const Values lists = AffineLists(x, affine, row);
  return Reshape(
      Apply("layer_norm", {rows, lists[0], lists[1]}, {{"epsilon", static_cast<float>(epsilon)}}),
      x.shape());
}

Value RmsNorm(const Value& x, int axes, const OptionalValue& gain, double epsilon) {
  const Value scaled =
      x / Function("sqrt", Reduce("reduction_mean", x * x, LastAxes(axes), true) + epsilon);
  return gain ? scaled * *gain : scaled;
}

Ints LastAxes(int count) {
  Ints axes(CheckedCount(count));
  std::iota(axes.begin(), axes.end(), -count);
  return axes;
}

Ints AllAxesBut(const Value& x, const Ints& kept) {
  Ints axes = IdentityOrder(x.rank());
  for (const int axis : kept) std::erase(axes, x.Axis(axis));
  return axes;
}

}  // namespace dpuforge::frontend
