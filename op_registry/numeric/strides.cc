#include "op_registry/numeric/strides.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/bulk.h"

namespace dpuforge {

Strides DenseStrides(const xir::Shape& shape) {
  Strides strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies<>());
  return strides;
}

int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw Error("a tensor of {} axes has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

xir::Ints IdentityOrder(int rank) {
  xir::Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

xir::Ints InverseOrder(const xir::Ints& order) {
  xir::Ints inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int>(i);
  return inverse;
}

void CheckOrder(const xir::Ints& order, int rank) {
  if (!std::ranges::is_permutation(order, IdentityOrder(rank))) {
    throw Error("{} is not an order of {} axes", ListText(order), rank);
  }
}

xir::Shape BroadcastShape(const xir::Shape& a, const xir::Shape& b) {
  if (a.size() < b.size()) return BroadcastShape(b, a);
  xir::Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int& extent = result[a.size() - b.size() + i];
    if (extent == 1) extent = b[i];
    if (b[i] != 1 && b[i] != extent)
      throw Error("shapes {} and {} do not broadcast", ListText(a), ListText(b));
  }
  return result;
}

Strides BroadcastStrides(const xir::Shape& shape, const xir::Shape& larger) {
  Strides strides = DenseStrides(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), larger.size() - shape.size(), 0);
  return strides;
}

AxisSplit::AxisSplit(const xir::Shape& shape, int axis)
    : outer(xir::ElementCount(std::span(shape).first(axis))),
      extent(shape[axis]),
      inner(xir::ElementCount(std::span(shape).subspan(axis + 1))) {}

Walk::Walk(const xir::Shape& shape, std::initializer_list<Strides> operands) {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Axis axis = {shape[i], {}};
    std::ranges::transform(operands, axis.steps.begin(),
                           [&](const Strides& strides) { return strides[i]; });
    const auto continues = [&](int64_t outer_step, int64_t step) {
      return outer_step == step * axis.extent;
    };
    if (!axes_.empty() && std::ranges::equal(axes_.back().steps, axis.steps, continues)) {
      axes_.back() = {axes_.back().extent * axis.extent, axis.steps};
    } else {
      axes_.push_back(axis);
    }
  }
  while (axes_.size() < 2) axes_.insert(axes_.begin(), {1, {}});
}

void Walk::ForEachRun(FunctionRef<void(int64_t, const Offsets&)> visit) const {
  ForEachPlane([&](int64_t position, Offsets offsets) {
    for (int64_t run = 0; run < plane_runs(); ++run) {
      visit(position + run * run_length(), offsets);
      for (size_t k = 0; k < offsets.size(); ++k) offsets[k] += plane_steps()[k];
    }
  });
}

void Walk::ForEachPlane(FunctionRef<void(int64_t, const Offsets&)> visit) const {
  std::array<int64_t, size_t{2} * xir::kMaxRank> index = {};
  Offsets offsets = {};
  for (int64_t position = 0;; position += plane_runs() * run_length()) {
    visit(position, offsets);
    int axis = static_cast<int>(axes_.size()) - 3;
    for (; axis >= 0; --axis) {
      const bool wraps = ++index[axis] == axes_[axis].extent;
      const int64_t moves = wraps ? 1 - axes_[axis].extent : 1;
      for (size_t k = 0; k < offsets.size(); ++k) offsets[k] += moves * axes_[axis].steps[k];
      if (!wraps) break;
      index[axis] = 0;
    }
    if (axis < 0) return;
  }
}

StridedCopy StridedCopy::Transpose(const xir::Shape& input_shape, const xir::Ints& order,
                                   xir::DataType type) {
  return {Permuted(input_shape, order), Permuted(DenseStrides(input_shape), order), 0, type};
}

void StridedCopy::operator()(const void* from, void* to) const {
  const int bytes = DispatchType(type_, []<class T>(T) { return int{sizeof(T)}; });
  const Plane plane = {walk_.plane_runs(),
                       walk_.run_length(),
                       {walk_.plane_steps()[0], walk_.run_steps()[0]},
                       {walk_.run_length(), 1}};
  walk_.ForEachPlane([&](int64_t position, const Walk::Offsets& offsets) {
    CopyPlane(plane, bytes, static_cast<const char*>(from) + (offset_ + offsets[0]) * bytes,
              static_cast<char*>(to) + position * bytes);
  });
}

}  // namespace dpuforge
