// Slices, and reading and writing by index.
#include <algorithm>

#include "frontend/algebra/indexing.h"
#include "frontend/tflite/rules.h"

namespace dpuforge::frontend::tflite {
namespace {

using schema::Options;

// The scalars of a list, which may be computed from a count.
Values Scalars(const Node& n, size_t input) {
  const Value list = Reshape(Widen(n.Input(input)), {-1});
  if (list.elements() > 2 * kMaxRank) throw Error("its input {} lists too many axes", input);
  Values scalars = Unbind(list, 0);
  for (Value& scalar : scalars) scalar = Settled(scalar);
  return scalars;
}

// A size of -1 reaches the end.
Results Slicing(const Node& n) {
  const Values sizes = Scalars(n, 2);
  Value x = n.x();
  for (int axis = 0; const Value& start : Scalars(n, 1)) {
    const Value& size = sizes.at(axis);
    x = Slice(x, axis++, start, AsNumber(size) == -1 ? Whole(n.builder, INT32_MAX) : start + size,
              1);
  }
  return x;
}

// Each entry is one item of a NumPy subscript, whose kind the masks give.
Results StridedSlicing(const Node& n) {
  const auto& o = n.Options<schema::StridedSlice>(Options::StridedSlice);
  const Values starts = Scalars(n, 1);
  const Values ends = Scalars(n, 2);
  const Ints steps = n.IntList(3);
  const auto has = [](int mask, size_t item) { return (mask >> item & 1) != 0; };
  Value x = n.x();
  int axis = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    if (has(o.ellipsis_mask(), i)) {
      axis = x.rank();
      for (size_t later = i + 1; later < starts.size(); ++later)
        axis -= has(o.new_axis_mask(), later) ? 0 : 1;
    } else if (has(o.new_axis_mask(), i)) {
      x = Unsqueeze(x, axis++);
    } else if (has(o.shrink_axis_mask(), i)) {
      const Value index = has(o.begin_mask(), i) ? Whole(n.builder, 0) : starts[i];
      x = index.is_constant() ? Select(x, axis, WholesOf(index).at(0)) : Take(x, axis, index);
    } else {
      const int64_t far = steps.at(i) > 0 ? INT32_MAX : -INT32_MAX;
      const Value start = has(o.begin_mask(), i) ? Whole(n.builder, far > 0 ? 0 : -1) : starts[i];
      const Value end = has(o.end_mask(), i) ? Whole(n.builder, far)
                        : o.end_is_offset()  ? start + ends.at(i)
                                             : ends.at(i);
      x = Slice(x, axis++, start, end, steps[i]);
    }
  }
  return x;
}

// The first `batch_axes` of both pair up.
Results Gathering(const Node& n) {
  const auto& o = n.Options<schema::Gather>(Options::Gather);
  const Value indices = n.Input(1);
  const int axis = n.x().Axis(o.axis());
  const int batch_axes = o.batch_axes() < 0 ? indices.Axis(o.batch_axes()) : o.batch_axes();
  if (batch_axes == 0) return Take(n.x(), axis, indices);
  if (batch_axes != axis) throw Unsupported("axes lie between its batch and its indexed axis");
  Subscripts subscripts;
  for (int i = 0; i < batch_axes; ++i)
    subscripts.emplace_back(Along(Arange(n.builder, n.x().extent(i)), indices, i));
  subscripts.emplace_back(indices);
  return Index(n.x(), subscripts);
}

Subscripts Coordinates(const Value& indices) {
  if (indices.size(-1) > kMaxRank) throw Error("its indices have too many coordinates");
  const Values lists = Unbind(indices, -1);
  return {lists.begin(), lists.end()};
}

Results Scattering(const Node& n) {
  const Value zeros = Expand(Cast(Whole(n.builder, 0), n.Input(1).type()), n.IntList(2));
  return IndexPut(zeros, Coordinates(n.x()), n.Input(1), "add");
}

// A start is moved back until the update fits.
Value Updated(const Value& x, const Value& update, const Ints& starts, int axis) {
  while (axis < x.rank() && update.size(axis) == x.size(axis)) ++axis;
  if (axis == x.rank()) return update;
  const int size = update.size(axis);
  const int start = std::clamp(starts.at(axis), 0, CheckedCount(x.size(axis) - size));
  return ReplaceBands(
      x, axis, {{start, Updated(Slice(x, axis, start, start + size), update, starts, axis + 1)}});
}

Results OneHot(const Node& n) {
  const int axis = n.Options<schema::OneHot>(Options::OneHot).axis();
  const Value indices = Unsqueeze(n.x(), axis);
  return Where(Equal(indices, Along(Arange(n.builder, n.Int(1)), indices, axis)),
               Reshape(n.Input(2), {}), Reshape(n.Input(3), {}));
}

}  // namespace

std::vector<Rule> IndexRules() {
  return {
      {"SLICE", Slicing},
      {"STRIDED_SLICE", StridedSlicing},
      {"GATHER", Gathering},
      {"GATHER_ND", [](const Node& n) { return Index(n.x(), Coordinates(n.Input(1))); }},
      {"EMBEDDING_LOOKUP", [](const Node& n) { return Take(n.Input(1), 0, n.x()); }},
      {"SCATTER_ND", Scattering},
      {"DYNAMIC_UPDATE_SLICE",
       [](const Node& n) {
         if (n.Input(1).empty()) return n.x();
         return Updated(n.x(), n.Input(1), n.IntList(2), 0);
       }},
      {"ONE_HOT", OneHot},
      {"WHERE", [](const Node& n) { return NonZero(n.x()); }},
  };
}

}  // namespace dpuforge::frontend::tflite
