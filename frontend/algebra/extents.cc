#include "frontend/algebra/extents.h"

#include <algorithm>
#include <cmath>

#include "frontend/algebra/limits.h"
#include "frontend/algebra/shapes.h"
#include "op_registry/model/signature.h"

namespace dpuforge::frontend {
namespace {

Interval IntervalOf(const Value& number) { return LimitsOf(number.op()).elements.at(0); }

Extent Checked(const Values& counts, int bound) {
  return {bound, &Apply("check-count", counts, {{"bound", bound}}).op()};
}

}  // namespace

Extents Fixed(const Shape& shape) {
  Extents extents;
  for (const int size : shape) extents.push_back({size});
  return extents;
}

Shape BoundsOf(const Extents& extents) {
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(extent.bound);
  return shape;
}

bool IsCounted(const Extents& extents) { return std::ranges::any_of(extents, &Extent::is_counted); }

Value SizeOf(Builder& builder, const Extent& extent) {
  return extent.is_counted() ? Value(builder, *extent.count, {}) : Whole(builder, extent.bound);
}

Value SizesOf(Builder& builder, const Extents& extents) {
  const Shape bounds = BoundsOf(extents);
  if (!IsCounted(extents))
    return Integers(builder, {static_cast<int>(bounds.size())}, {bounds.begin(), bounds.end()});
  Values sizes;
  for (const Extent& extent : extents) sizes.push_back(SizeOf(builder, extent));
  return Stack(sizes, 0);
}

Value ElementsOf(Builder& builder, const Extents& extents) {
  if (!IsCounted(extents)) return Whole(builder, xir::ElementCount(BoundsOf(extents)));
  OptionalValue product;
  for (const Extent& extent : extents) {
    if (extent != Extent{1})
      product = product ? *product * SizeOf(builder, extent) : SizeOf(builder, extent);
  }
  return product.value_or(Whole(builder, 1));
}

Extent ExtentOf(const Value& number, std::optional<int> most) {
  const Value count = Cast(Reshape(number, {}), xir::kInt64);
  const Interval range = IntervalOf(count);
  if (range.low == range.high)
    return {static_cast<int>(std::clamp<double>(range.low, -INT32_MAX, INT32_MAX))};
  if (!most && range.high > INT32_MAX) ThrowShapeDependsOnData();
  const auto bound = static_cast<int>(std::clamp<double>(range.high, 0, most.value_or(INT32_MAX)));
  return IsCount(count.op()) && bound == range.high ? Extent{bound, &count.op()}
                                                    : Checked({count}, bound);
}

Extents ExtentsOf(const Value& list) {
  Extents extents;
  for (const Value& size : Unbind(Reshape(list, {-1}), 0)) extents.push_back(ExtentOf(size));
  return extents;
}

Value Settled(const Value& x) {
  if (x.is_counted() || x.is_constant() || x.is_float()) return x;
  const Limits limits = LimitsOf(x.op());
  Wholes values;
  for (const Interval& range : limits.elements) {
    if (range.low != range.high || std::abs(range.low) > INT32_MAX) return x;
    values.push_back(static_cast<int64_t>(range.low));
  }
  return limits.follows_count ? Cast(Integers(x.builder(), x.shape(), values), x.type()) : x;
}

Extent Agreed(Builder& builder, const Extent& a, const Extent& b) {
  if (a == b) return a;
  if (!a.is_counted() && !b.is_counted())
    throw Error("sizes of {} and {} do not fit each other", a.bound, b.bound);
  return Checked({SizeOf(builder, a), SizeOf(builder, b)}, std::min(a.bound, b.bound));
}

Extents Broadcast(Builder& builder, Extents a, Extents b) {
  if (a.size() < b.size()) a.swap(b);
  b.insert(b.begin(), a.size() - b.size(), Extent{1});
  for (size_t i = 0; i < a.size(); ++i) {
    if (b[i] != Extent{1}) a[i] = a[i] == Extent{1} ? b[i] : Agreed(builder, a[i], b[i]);
  }
  return a;
}

Value Cropped(const Value& x, const Extents& extents) {
  Value result = x.padded();
  for (int axis = -std::min(x.rank(), static_cast<int>(extents.size())); axis < 0; ++axis) {
    const Extent& extent = extents.end()[axis];
    if (extent.is_counted() && extent.bound < result.size(axis))
      result = Slice(result, axis, 0, extent.bound);
  }
  return result;
}

Value FillTail(const Value& x, int64_t axis, const Value& fill) {
  if (!x.extent(axis).is_counted() || x.empty()) return x;
  return Apply("fill-tail", {x.padded(), SizeOf(x, axis), Cast(fill, x.type())},
               {{"axis", x.Axis(axis)}})
      .Counted(x.extents());
}

Value FillTails(const Value& x, const Value& fill) {
  Value result = x;
  for (int axis = 0; axis < x.rank(); ++axis) result = FillTail(result, axis, fill);
  return result;
}

Value Chosen(const Value& indices) {
  const Extent extent = ExtentOf(Apply("count", {indices}));
  return extent.is_counted() ? indices.Counted({extent}) : Slice(indices, 0, 0, extent.bound);
}

Value Arange(Builder& builder, const Extent& extent) {
  return Arange(builder, extent.bound).Counted({extent});
}

Value Range(const Value& start, const Value& end, const Value& step) {
  Builder& builder = start.builder();
  const auto number = [](const Value& x) { return NumbersOf(x).at(0); };
  if (!end.is_constant() && !start.is_float() && number(step) == 1) {
    const Value count = Binary("max", end - start, Whole(builder, 0));
    return Arange(builder, ExtentOf(count)) + Reshape(start, {});
  }
  const double count = std::ceil((number(end) - number(start)) / number(step));
  if (!(count < 1e18)) throw Error("its step does not lead to its end");
  return Arange(builder, static_cast<int64_t>(std::max(count, 0.0))) * Reshape(step, {}) +
         Reshape(start, {});
}

}  // namespace dpuforge::frontend
