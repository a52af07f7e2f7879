#include "frontend/algebra/indexing.h"

#include <algorithm>

#include "frontend/algebra/counted.h"

namespace dpuforge::frontend {
namespace {

Value AtLeastList(const Value& x) { return Expand(x, {1}); }
Value AsIndex(const Value& x) { return Cast(x, xir::kInt64); }
bool IsMask(const OptionalValue& index) { return index && index->type() == xir::kBool; }

// Evenly spaced rising indices are a slice, which costs less and may stay on the DPU.
OptionalValue TakeAsSlice(const Value& x, int axis, const Value& indices) {
  if (!indices.is_constant()) return std::nullopt;
  Wholes list = WholesOf(indices);
  for (int64_t& index : list) {
    if (index < -x.size(axis) || index >= x.size(axis)) return std::nullopt;
    if (index < 0) index += x.size(axis);
  }
  const int64_t step = list.size() > 1 ? list[1] - list[0] : 1;
  if (step < 1 || std::ranges::adjacent_find(
                      list, [&](int64_t a, int64_t b) { return b - a != step; }) != list.end())
    return std::nullopt;
  return Slice(x, axis, list.front(), list.back() + 1, step);
}

Value Checked(const Value& indices, const Extent& extent) {
  const Value places = extent.is_counted() ? counted::Resolved(indices, extent) : indices;
  return Apply("check-index", {FillTails(places, Whole(indices.builder(), 0))},
               {{"extent", extent.bound}});
}

// Several subscripts as one, into the indexed axes moved to the front or to the first of them.
struct Subscripted {
  Subscripted(const Value& x, const Subscripts& subscripts)
      : index(Whole(x.builder(), 0)), moved(x) {
    Values indices;
    for (int axis = 0; const OptionalValue& subscript : subscripts) {
      if (!subscript) ++axis;
      if (!subscript) continue;
      for (const Value& list :
           IsMask(subscript) ? Unbind(NonZero(*subscript), 1) : Values{*subscript}) {
        axes.push_back(x.Axis(axis++));
        indices.push_back(AsIndex(list));
      }
    }
    if (axes.empty()) throw Unsupported("it has no index");
    first = axes.back() - axes.front() + 1 == std::ssize(axes) ? axes.front() : 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      places.push_back(first + static_cast<int>(i));
      const Extent extent = x.extent(axes[i]);
      index = axes.size() == 1 ? indices[i]
                               : index * SizeOf(x.builder(), extent) + Checked(indices[i], extent);
    }
    moved = MoveAxes(x, axes, places);
  }

  [[nodiscard]] Value merged() const { return Flatten(moved, first, places.back()); }

  Ints axes;
  Ints places;
  int first = 0;
  Value index;
  Value moved;
};

// `x` with the box that starts at `corner` replaced, from `axis` on.
Value ReplaceBox(const Value& x, const Value& box, const Ints& corner, int axis) {
  if (axis == x.rank()) return box;
  const Value rows = Slice(x, axis, corner[axis], corner[axis] + box.size(axis));
  return ReplaceBands(x, axis, {{corner[axis], ReplaceBox(rows, box, corner, axis + 1)}});
}

}  // namespace

Value Take(const Value& x, int64_t axis, const Value& indices) {
  const Value source = AtLeastList(x);
  const int index = x.Axis(axis);
  if (x.is_counted() || indices.is_counted()) return counted::Take(source, index, AsIndex(indices));
  Shape shape = source.shape();
  shape.insert(shape.erase(shape.begin() + index), indices.shape().begin(), indices.shape().end());
  if (xir::ElementCount(shape) == 0) return Empty(x.builder(), shape, x.type());
  if (const OptionalValue slice = TakeAsSlice(source, index, indices))
    return Reshape(*slice, shape);
  return Reshape(Apply("take", {source, Reshape(AsIndex(indices), {-1})}, {{"axis", index}}),
                 shape);
}

Value Take(const Value& x, int64_t axis, const Wholes& indices) {
  return Take(x, axis, Integers(x.builder(), {static_cast<int>(indices.size())}, indices));
}

Value Gather(const Value& x, int64_t axis, const Value& indices) {
  if (x.is_counted() || indices.is_counted())
    return counted::Gather(x, x.Axis(axis), AsIndex(indices));
  if (indices.empty()) return Empty(x.builder(), indices.shape(), x.type());
  return Reshape(Apply("gather-elements", {x, AsIndex(indices)}, {{"axis", x.Axis(axis)}}),
                 indices.shape());
}

Value Scatter(const Value& x, int64_t axis, const Value& indices, const Value& source,
              const std::string& reduce) {
  if (indices.empty() || source.empty()) return x;
  if (x.is_counted() || indices.is_counted() || source.is_counted())
    return counted::Scatter(x, x.Axis(axis), AsIndex(indices), source, reduce);
  const Value base = reduce == "none" ? x : Widen(x);
  const Value result =
      Apply("scatter-elements", {base, AsIndex(indices), Cast(source, base.type())},
            {{"axis", x.Axis(axis)}, {"reduce", reduce}});
  return Cast(Reshape(result, x.shape()), x.type());
}

Value Index(const Value& x, const Subscripts& indices) {
  const Subscripted at(x, indices);
  return Take(at.merged(), at.first, at.index);
}

Value IndexPut(const Value& x, const Subscripts& indices, const Value& values,
               const std::string& reduce) {
  // x[mask] = value needs no count of the mask's elements, so the mask may be computed.
  const auto mask = std::ranges::find_if(indices, IsMask);
  if (mask != indices.end() && std::ranges::count_if(indices, &OptionalValue::has_value) == 1) {
    Value condition = mask->value_or(x);
    const int trailing = x.rank() - static_cast<int>(mask - indices.begin()) - condition.rank();
    const bool single = !values.is_counted() && values.elements() == 1;
    const bool uniform = single || values.rank() <= trailing;
    for (int i = 0; i < trailing; ++i) condition = Unsqueeze(condition, -1);
    if (uniform) {
      const Value written = Cast(single ? Reshape(values, {}) : values, x.type());
      return Where(condition,
                   reduce == "none" ? written : Cast(Binary(reduce, x, written), x.type()), x);
    }
  }
  const Subscripted at(x, indices);
  const Value merged = at.merged();
  const Value list = Along(at.index, merged, at.first);
  Extents shape = merged.extents();
  shape[at.first] = list.extent(0);
  Extents spread = shape;
  const Extents indexed = at.index.extents();
  spread.insert(spread.erase(spread.begin() + at.first), indexed.begin(), indexed.end());
  const Value written =
      Scatter(merged, at.first, list, ReshapeTo(ExpandTo(values, spread), shape), reduce);
  return MoveAxes(ReshapeTo(written, at.moved.extents()), at.places, at.axes);
}

Value ReplaceBands(const Value& base, int axis, const std::map<int, Value>& pieces) {
  Values parts;
  int end = 0;
  for (const auto& [start, piece] : pieces) {
    if (start > end) parts.push_back(Slice(base, axis, end, start));
    parts.push_back(Cast(piece, base.type()));
    end = start + piece.size(axis);
  }
  parts.push_back(Slice(base, axis, end, base.size(axis)));
  return Concat(std::move(parts), axis);
}

Value WriteThrough(const Value& base, const std::function<Value(const Value&)>& view,
                   const Value& values) {
  const Shape bounds = BoundsOf(base.extents());
  const Value places = view(
      Reshape(Arange(base.builder(), xir::ElementCount(bounds)), bounds).Counted(base.extents()));
  if (places.empty()) return base;
  const Value source = Cast(ExpandTo(values, places.extents()), base.type());
  const auto scattered = [&] {
    const Value flat = Scatter(Reshape(base.padded(), {-1}), 0, Reshape(places, {-1}),
                               Reshape(source, {-1}), "none");
    return Reshape(flat, bounds).Counted(base.extents());
  };
  if (!places.is_constant() || source.is_counted()) return scattered();
  const Wholes list = WholesOf(places);
  // Most views are a box. Joining the pieces around it needs no table, and may stay on the DPU.
  Ints corner;
  Shape box;
  Value same = Reshape(Arange(base.builder(), base.elements()), base.shape());
  for (int axis = 0; const int64_t stride : DenseStrides(base.shape())) {
    corner.push_back(static_cast<int>(list.front() / stride % base.size(axis)));
    same = Slice(same, axis, corner.back(), list.back() / stride % base.size(axis) + 1);
    box.push_back(same.size(axis++));
  }
  if (WholesOf(same) == list) return ReplaceBox(base, Reshape(source, box), corner, 0);
  return scattered();
}

Value NonZero(const Value& x) {
  if (!x.is_constant()) return counted::NonZero(x);
  const std::vector<double> numbers = NumbersOf(x);
  const Strides strides = DenseStrides(x.shape());
  Wholes coordinates;
  int count = 0;
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (numbers[i] == 0) continue;
    ++count;
    for (int axis = 0; axis < x.rank(); ++axis)
      coordinates.push_back(i / strides[axis] % x.size(axis));
  }
  return Integers(x.builder(), {count, x.rank()}, coordinates);
}

Results Sort(const Value& x, int64_t axis, int64_t count, bool descending) {
  if (x.is_counted()) return counted::Sort(x, x.Axis(axis), Whole(x.builder(), count), descending);
  if (count == 0) return {Slice(x, axis, 0, 0), AsIndex(Slice(x, axis, 0, 0))};
  const Value indices =
      Apply("sort-indices", {Widen(x)},
            {{"axis", x.Axis(axis)}, {"count", CheckedCount(count)}, {"descending", descending}});
  return {Gather(x, axis, indices), indices};
}

Results Sort(const Value& x, int64_t axis, const Value& count, bool descending) {
  if (count.is_constant()) return Sort(x, axis, WholesOf(count).at(0), descending);
  return counted::Sort(AtLeastList(x), x.Axis(axis), Reshape(count, {}), descending);
}

}  // namespace dpuforge::frontend
