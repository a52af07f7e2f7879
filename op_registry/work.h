// What one evaluation of an op costs a CPU, with the best kernel that the op has on its own.
#pragma once

#include "op_registry/effort.h"
#include "op_registry/numeric/strides.h"
#include "xir/graph.h"

namespace dpuforge {

// Its definition's `work`, or what its window, traits and layout tell. Unless the definition gives
// the bytes, they are those of all operands and the result. A custom operator is taken to copy.
[[nodiscard]] Work WorkOf(const xir::Op& op);

// The rest is for definitions.

inline constexpr int kSumLanes = 4;  // A kernel computes whole vectors of output channels.

[[nodiscard]] inline double Elements(const xir::Op& op) {
  return static_cast<double>(op.output().elements());
}
[[nodiscard]] inline double Bytes(const xir::Op& op) {
  return static_cast<double>(op.output().bytes());
}

// `kTimes` efforts for each element of the result, or of the first input.
template <Effort kEffort, int kTimes = 1>
[[nodiscard]] Work PerResult(const xir::Op& op) {
  return {kEffort, kTimes * Elements(op)};
}
template <Effort kEffort, int kTimes = 1>
[[nodiscard]] Work PerInput(const xir::Op& op) {
  return {kEffort, kTimes * Elements(op.input())};
}

// Of copying `elements` of a type, of which `run` lie together on both sides. It has the bytes.
[[nodiscard]] Work CopyWork(double elements, xir::DataType type, int64_t run);
// Of a `StridedCopy` of that shape and those strides.
[[nodiscard]] Work CopyWork(const xir::Shape& shape, const Strides& strides, xir::DataType type);
[[nodiscard]] Work TransposeWork(const xir::Shape& input, const xir::Ints& order,
                                 xir::DataType type);

}  // namespace dpuforge
