// Sizes that may depend on the data, as extents and as the integer tensors that compute with them.
#pragma once

#include "frontend/algebra/value.h"

namespace dpuforge::frontend {

[[nodiscard]] Extents Fixed(const Shape& shape);
[[nodiscard]] Shape BoundsOf(const Extents& extents);
[[nodiscard]] bool IsCounted(const Extents& extents);

// As a scalar, and as a list.
Value SizeOf(Builder& builder, const Extent& extent);
Value SizesOf(Builder& builder, const Extents& extents);
inline Value SizeOf(const Value& x, int64_t axis) { return SizeOf(x.builder(), x.extent(axis)); }
Value ElementsOf(Builder& builder, const Extents& extents);

// The bound follows from how the number is computed, or else is `most`. Throws Error if there is
// neither. A number that is past its bound is an error when the model runs.
[[nodiscard]] Extent ExtentOf(const Value& number, std::optional<int> most = std::nullopt);
[[nodiscard]] Extents ExtentsOf(const Value& list);

// A constant, if `x` is computed from a counted size but cannot depend on it, and otherwise `x`.
Value Settled(const Value& x);

// One extent for two that must be equal when the model runs.
[[nodiscard]] Extent Agreed(Builder& builder, const Extent& a, const Extent& b);
// NumPy's broadcasting, in which only a fixed extent of 1 stretches.
[[nodiscard]] Extents Broadcast(Builder& builder, Extents a, Extents b);

// The padded tensor, with its last axes cut down to the bounds of those extents that are counted.
Value Cropped(const Value& x, const Extents& extents);

// `fill` in the padding of one axis, or of all.
Value FillTail(const Value& x, int64_t axis, const Value& fill);
Value FillTails(const Value& x, const Value& fill);

// The result of `nonzero` or `nms`, with its count.
Value Chosen(const Value& indices);

// 0, 1, ... as int64.
Value Arange(Builder& builder, const Extent& extent);
// NumPy's `arange` of three scalars. With a step of 1, the end may be computed from a count.
Value Range(const Value& start, const Value& end, const Value& step);

}  // namespace dpuforge::frontend
