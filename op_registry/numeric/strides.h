// Index arithmetic that kernels share: axes, broadcasting and strided walks.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "xir/tensor.h"

namespace dpuforge {

using Strides = std::vector<int64_t>;  // In elements.

[[nodiscard]] Strides DenseStrides(const xir::Shape& shape);

// An axis in 0..rank-1 from one that may count from the end. Throws Error if there is none.
[[nodiscard]] int NormalizeAxis(int64_t axis, int rank);

// Entry i of the result is entry order[i] of `values`.
template <class T>
[[nodiscard]] std::vector<T> Permuted(const std::vector<T>& values, const xir::Ints& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}
[[nodiscard]] xir::Ints IdentityOrder(int rank);
[[nodiscard]] xir::Ints InverseOrder(const xir::Ints& order);
void CheckOrder(const xir::Ints& order, int rank);  // Throws Error unless it is a permutation.

// NumPy's rule. Throws Error if the shapes do not fit.
[[nodiscard]] xir::Shape BroadcastShape(const xir::Shape& a, const xir::Shape& b);
// The steps that read a dense tensor as if it had the larger shape.
[[nodiscard]] Strides BroadcastStrides(const xir::Shape& shape, const xir::Shape& larger);

// A tensor seen as [outer][extent][inner] around one axis.
struct AxisSplit {
  AxisSplit(const xir::Shape& shape, int axis);

  // A line is the `extent` elements along the axis, which lie `inner` apart.
  [[nodiscard]] int64_t lines() const { return outer * inner; }
  [[nodiscard]] int64_t First(int64_t line) const {
    return line / inner * extent * inner + line % inner;
  }

  int64_t outer;
  int64_t extent;
  int64_t inner;
};

// Visits a shape in row-major order, in runs as long as up to three strided operands allow.
class Walk {
 public:
  using Offsets = std::array<int64_t, 3>;

  Walk(const xir::Shape& shape, std::initializer_list<Strides> operands);

  [[nodiscard]] int64_t run_length() const { return axes_.back().extent; }
  [[nodiscard]] const Offsets& run_steps() const { return axes_.back().steps; }

  // `visit` gets the dense position at which a run starts, and each operand's.
  void ForEachRun(FunctionRef<void(int64_t, const Offsets&)> visit) const;

  // The same for planes of `plane_runs` runs, whose starts lie `plane_steps` apart. Where runs are
  // short, a loop over a plane is much quicker than a visit to each.
  [[nodiscard]] int64_t plane_runs() const { return axes_.end()[-2].extent; }
  [[nodiscard]] const Offsets& plane_steps() const { return axes_.end()[-2].steps; }
  void ForEachPlane(FunctionRef<void(int64_t, const Offsets&)> visit) const;

 private:
  struct Axis {
    int64_t extent;
    Offsets steps;
  };
  std::vector<Axis> axes_;  // At least two.
};

// Fills a dense tensor from a strided view of another: transposes, slices, flips and broadcasts.
class StridedCopy {
 public:
  StridedCopy(const xir::Shape& shape, const Strides& strides, int64_t offset, xir::DataType type)
      : walk_(shape, {strides}), offset_(offset), type_(type) {}

  // Axis i of the result is axis order[i] of a dense tensor of `input_shape`.
  static StridedCopy Transpose(const xir::Shape& input_shape, const xir::Ints& order,
                               xir::DataType type);

  void operator()(const void* from, void* to) const;

 private:
  Walk walk_;
  int64_t offset_;
  xir::DataType type_;
};

}  // namespace dpuforge
