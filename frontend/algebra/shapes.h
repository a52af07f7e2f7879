// Rearranging, cutting and joining tensors.
#pragma once

#include "frontend/algebra/extents.h"
#include "op_registry/numeric/strides.h"

namespace dpuforge::frontend {

// One extent may be -1.
Value Reshape(const Value& x, Shape shape);
Value ReshapeTo(const Value& x, const Extents& extents);
Value Flatten(const Value& x, int64_t first_axis, int64_t last_axis);
// Splits one axis into several, of which one may be -1.
Value Unflatten(const Value& x, int64_t axis, const Shape& extents);
Value Unsqueeze(const Value& x, int64_t axis);
// Removes those of `axes` that have length 1.
Value Squeeze(const Value& x, const Ints& axes);
// A list, shaped to broadcast along one axis of `like`.
Value Along(const Value& list, const Value& like, int64_t axis);

Value Permute(const Value& x, Ints order);
Value SwapAxes(const Value& x, int64_t a, int64_t b);
Value MoveAxis(const Value& x, int64_t from, int64_t to);
Value MoveAxes(const Value& x, const Ints& from, const Ints& to);

// Broadcasts `x` against `shape`.
Value Expand(const Value& x, const Shape& shape);
Value ExpandTo(const Value& x, const Extents& extents);
Value Repeat(const Value& x, const Ints& times);
// Each element along the axis `times` times in a row.
Value RepeatEach(const Value& x, int64_t axis, int64_t times);
// Any regular selection from the elements of `x` in row-major order.
Value StridedView(const Value& x, const Shape& shape, const Strides& strides, int64_t offset);
Value Diagonal(const Value& x, int64_t offset, int64_t first_axis, int64_t second_axis);
// Zeros below or above a diagonal of the last two axes.
Value Triangle(const Value& x, bool upper, const Value& diagonal);

// Python's x[start:stop:step] along one axis.
Value Slice(const Value& x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
// The same with scalars that may be computed.
Value Slice(const Value& x, int64_t axis, const Value& start, const Value& stop, int64_t step);
Value Select(const Value& x, int64_t axis, int64_t index);
Value Flip(const Value& x, const Ints& axes);
Value Roll(const Value& x, int64_t axis, int64_t shift);
Values Split(const Value& x, int64_t axis, const Ints& sizes);
// Pieces of `size`, and a shorter last one.
Values SplitEvery(const Value& x, int64_t axis, int64_t size);
Values Unbind(const Value& x, int64_t axis);

Value Concat(Values pieces, int64_t axis);
Value Stack(Values pieces, int64_t axis);

enum class PadMode : uint8_t { kConstant, kReflect, kReplicate, kCircular };
// `pads` has a (before, after) pair for each axis. A negative one crops.
Value Pad(const Value& x, const Ints& pads, PadMode mode, const Value& fill);
// The same with scalars that may be computed.
Value PadBy(const Value& x, const Values& pads, PadMode mode, const Value& fill);

// Between [..., C * r * r, H, W] and [..., C, H * r, W * r]. With `channel_first`, as in PyTorch,
// the r * r pixels of a cell are neighbouring channels.
Value DepthToSpace(const Value& x, int r, bool channel_first);
Value SpaceToDepth(const Value& x, int r, bool channel_first);

}  // namespace dpuforge::frontend
