#include "frontend/algebra/shapes.h"

#include <algorithm>
#include <functional>

#include "base/math.h"
#include "base/text.h"
#include "frontend/algebra/counted.h"
#include "frontend/algebra/indexing.h"
#include "xir/limits.h"

namespace dpuforge::frontend {
namespace {

Shape WithExtent(const Value& x, int64_t axis, int64_t extent) {
  Shape shape = x.shape();
  shape.at(x.Axis(axis)) = CheckedCount(extent);
  return shape;
}

Value Stretched(const Value& x, int64_t axis, int64_t times) {
  Extents extents = x.extents();
  extents.at(x.Axis(axis)) = {CheckedCount(times)};
  return ExpandTo(x, extents);
}

Extents AtLeastOne(const Value& x) { return x.rank() == 0 ? Fixed({1}) : x.extents(); }

// The element of an axis that position `i`, which may lie outside it, repeats.
int64_t PadSource(int64_t i, int64_t extent, PadMode mode) {
  if (mode == PadMode::kReplicate || extent == 1) return std::clamp<int64_t>(i, 0, extent - 1);
  if (mode == PadMode::kCircular) return FloorMod(i, extent);
  return extent - 1 - std::abs(FloorMod(i, 2 * extent - 2) - (extent - 1));
}

// What XIR's `pad` can do in one op.
bool IsPlainPad(const Value& x, const Ints& pads, PadMode mode, const Value& fill) {
  if (!x.is_float() || x.empty() || std::ranges::min(pads) < 0) return false;
  if (mode == PadMode::kConstant) return AsNumber(fill).has_value();
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= (mode == PadMode::kReflect ? x.shape()[i / 2] : 2)) return false;
  }
  return mode != PadMode::kCircular;
}

Value PadAxis(const Value& x, int axis, int64_t before, int64_t after, PadMode mode,
              const Value& fill) {
  const int64_t extent = x.size(axis);
  if (mode == PadMode::kConstant) {
    const auto border = [&](int64_t width) {
      return Expand(Cast(Reshape(fill, {}), x.type()), WithExtent(x, axis, width));
    };
    return Concat({border(before), x, border(after)}, axis);
  }
  if (extent == 0) throw Error("it cannot repeat the edge of an empty axis");
  Wholes sources(CheckedCount(before + extent + after));
  for (int64_t i = 0; i < std::ssize(sources); ++i)
    sources[i] = PadSource(i - before, extent, mode);
  return Take(x, axis, sources);
}

Value PixelShuffle(const Value& x, int r, bool upscale) {
  const Value maps = Reshape(x, {-1, x.size(-3), x.size(-2), x.size(-1)});
  const Value moved = MoveAxis(
      Apply("pixel-shuffle", {MoveAxis(maps, 1, -1)}, {{"scale", r}, {"upscale", upscale}}), -1, 1);
  Shape shape = x.shape();
  std::copy_backward(moved.shape().begin() + 1, moved.shape().end(), shape.end());
  return Reshape(moved, shape);
}

// Reads the channels as [rows][columns] and writes them as [columns][rows].
Value TransposeChannels(const Value& x, int rows, int columns) {
  return Reshape(SwapAxes(Unflatten(x, -3, {rows, columns}), -4, -3), x.shape());
}

}  // namespace

Value Reshape(const Value& x, Shape shape) {
  if (x.is_counted()) return counted::Reshape(x, Fixed(shape));
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = static_cast<int>(x.elements() / std::max<int64_t>(xir::ElementCount(shape), 1));
  }
  if (xir::ElementCount(shape) != x.elements())
    throw Error("shape {} cannot become {}", ListText(x.shape()), ListText(shape));
  if (x.empty()) return Empty(x.builder(), shape, x.type());
  return {x.builder(), x.builder().Reshape(x.op(), shape.empty() ? Shape{1} : shape), shape};
}

Value ReshapeTo(const Value& x, const Extents& extents) {
  return IsCounted(extents) ? counted::Reshape(x, extents) : Reshape(x, BoundsOf(extents));
}

Value Flatten(const Value& x, int64_t first_axis, int64_t last_axis) {
  if (x.Axis(first_axis) > x.Axis(last_axis))
    throw Error("axis {} comes after axis {}", first_axis, last_axis);
  Extents extents = AtLeastOne(x);
  const auto first = extents.begin() + x.Axis(first_axis);
  const auto last = extents.begin() + x.Axis(last_axis);
  const Extents merged(first, last + 1);
  *last = IsCounted(merged) ? ExtentOf(ElementsOf(x.builder(), merged))
                            : Extent{static_cast<int>(xir::ElementCount(BoundsOf(merged)))};
  extents.erase(first, last);
  return ReshapeTo(x, extents);
}

Value Unflatten(const Value& x, int64_t axis, const Shape& extents) {
  Extents all = AtLeastOne(x);
  const Extents parts = Fixed(extents);
  all.insert(all.erase(all.begin() + x.Axis(axis)), parts.begin(), parts.end());
  return ReshapeTo(x, all);
}

Value Unsqueeze(const Value& x, int64_t axis) {
  Extents extents = x.extents();
  extents.insert(extents.begin() + NormalizeAxis(axis, x.rank() + 1), {1});
  return ReshapeTo(x, extents);
}

Value Squeeze(const Value& x, const Ints& axes) {
  if (x.rank() == 0) return x;
  Extents extents = x.extents();
  for (const int axis : axes) {
    if (x.extent(axis) == Extent{1}) extents[x.Axis(axis)] = {-1};
  }
  std::erase(extents, Extent{-1});
  return ReshapeTo(x, extents);
}

Value Along(const Value& list, const Value& like, int64_t axis) {
  Shape shape(like.rank() - like.Axis(axis), 1);
  if (!shape.empty()) shape[0] = -1;
  return Reshape(list, shape);
}

Value Permute(const Value& x, Ints order) {
  if (x.rank() == 0) return x;
  for (int& axis : order) axis = x.Axis(axis);
  CheckOrder(order, x.rank());
  if (x.is_counted()) return Permute(x.padded(), order).Counted(Permuted(x.extents(), order));
  if (x.empty()) return Empty(x.builder(), Permuted(x.shape(), order), x.type());
  return {x.builder(), x.builder().Transpose(x.op(), order)};
}

Value SwapAxes(const Value& x, int64_t a, int64_t b) {
  Ints order = IdentityOrder(std::max(x.rank(), 1));
  std::swap(order[x.Axis(a)], order[x.Axis(b)]);
  return Permute(x, order);
}

Value MoveAxis(const Value& x, int64_t from, int64_t to) {
  return MoveAxes(x, {x.Axis(from)}, {x.Axis(to)});
}

Value MoveAxes(const Value& x, const Ints& from, const Ints& to) {
  Ints rest = IdentityOrder(std::max(x.rank(), 1));
  Ints order(rest.size(), -1);
  for (size_t i = 0; i < from.size(); ++i) {
    order[x.Axis(to.at(i))] = x.Axis(from[i]);
    std::erase(rest, x.Axis(from[i]));
  }
  for (size_t next = 0; int& axis : order) {
    if (axis < 0) axis = rest.at(next++);
  }
  return Permute(x, order);
}

Value Expand(const Value& x, const Shape& shape) {
  if (x.is_counted()) return ExpandTo(x, Fixed(shape));
  const Shape result = BroadcastShape(x.shape(), shape);
  if (xir::ElementCount(result) == 0) return Empty(x.builder(), result, x.type());
  if (xir::ElementCount(result) == x.elements()) return Reshape(x, result);
  Shape aligned = x.shape();
  aligned.insert(aligned.begin(), result.size() - aligned.size(), 1);
  return Apply("broadcast", {Reshape(x, aligned)}, {{"shape", result}});
}

Value ExpandTo(const Value& x, const Extents& extents) {
  if (!x.is_counted() && !IsCounted(extents)) return Expand(x, BoundsOf(extents));
  const Extents result = Broadcast(x.builder(), x.extents(), extents);
  return Expand(Cropped(x, result), BoundsOf(result)).Counted(result);
}

Value Repeat(const Value& x, const Ints& times) {
  Value result = Expand(x, Shape(times.size(), 1));
  for (int i = 0; i < std::ssize(times); ++i) {
    const int axis = result.rank() - static_cast<int>(times.size()) + i;
    if (result.extent(axis) == Extent{1}) {
      result = Stretched(result, axis, times[i]);
    } else if (times[i] != 1) {
      result = Flatten(Stretched(Unsqueeze(result, axis), axis, times[i]), axis, axis + 1);
    }
  }
  return result;
}

Value RepeatEach(const Value& x, int64_t axis, int64_t times) {
  const int outer = x.Axis(axis);
  const Value spread = x.rank() > 0 ? Unsqueeze(x, outer + 1) : Reshape(x, {1, 1});
  return Flatten(Stretched(spread, outer + 1, times), outer, outer + 1);
}

Value StridedView(const Value& x, const Shape& shape, const Strides& strides, int64_t offset) {
  if (xir::ElementCount(shape) == 0) return Empty(x.builder(), shape, x.type());
  if (shape.empty()) return Reshape(StridedView(x, {1}, {1}, offset), {});
  bool dense = offset == 0 && xir::ElementCount(shape) == x.elements();
  for (size_t i = 0; i < shape.size(); ++i)
    dense = dense && (shape[i] == 1 || strides.at(i) == DenseStrides(shape)[i]);
  if (dense) return Reshape(x, shape);
  return Reshape(
      Apply("strided-view", {x}, {{"shape", shape}, {"steps", strides}, {"offset", offset}}),
      shape);
}

Value Diagonal(const Value& x, int64_t offset, int64_t first_axis, int64_t second_axis) {
  const Value matrices = MoveAxes(x, {x.Axis(first_axis), x.Axis(second_axis)}, {-2, -1});
  const int64_t rows = matrices.size(-2);
  const int64_t columns = matrices.size(-1);
  offset = std::clamp(offset, -rows, columns);
  const int64_t length =
      offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
  const int64_t first = offset >= 0 ? offset : -offset * columns;
  return Slice(Flatten(matrices, -2, -1), -1, first, first + length * (columns + 1), columns + 1);
}

Value Triangle(const Value& x, bool upper, const Value& diagonal) {
  Builder& builder = x.builder();
  const Value offsets = Arange(builder, x.extent(-1)) - Unsqueeze(Arange(builder, x.extent(-2)), 1);
  return Where(upper ? diagonal <= offsets : offsets <= diagonal, x,
               Cast(Whole(builder, 0), x.type()));
}

Value Slice(const Value& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  if (step == 0 || x.rank() == 0) throw Error("a slice needs an axis, and a step other than 0");
  if (x.extent(axis).is_counted())
    return counted::Slice(x, x.Axis(axis), Whole(x.builder(), start), Whole(x.builder(), stop),
                          step);
  if (x.is_counted()) return Slice(x.padded(), axis, start, stop, step).Counted(x.extents());
  const int64_t extent = x.size(axis);
  step = std::clamp(step, -extent - 1, extent + 1);
  const auto bound = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + extent : i, step < 0 ? -1 : 0,
                               step < 0 ? extent - 1 : extent);
  };
  start = bound(start);
  const int64_t count = std::max<int64_t>(
      CeilDiv(step < 0 ? start - bound(stop) : bound(stop) - start, std::abs(step)), 0);
  if (count == 0 || x.empty()) return Empty(x.builder(), WithExtent(x, axis, count), x.type());
  if (count == 1) step = 1;
  if (count == extent && step == 1) return x;
  const int index = x.Axis(axis);
  if (step < 0) {
    Strides strides = DenseStrides(x.shape());
    const int64_t offset = start * strides[index];
    strides[index] *= step;
    return StridedView(x, WithExtent(x, axis, count), strides, offset);
  }
  Ints begin(x.rank(), 0);
  Ints end = x.shape();
  Ints steps(x.rank(), 1);
  begin[index] = static_cast<int>(start);
  end[index] = static_cast<int>(start + (count - 1) * step + 1);
  steps[index] = static_cast<int>(step);
  return Apply("strided_slice", {x}, {{"begin", begin}, {"end", end}, {"strides", steps}});
}

Value Slice(const Value& x, int64_t axis, const Value& start, const Value& stop, int64_t step) {
  if (start.is_constant() && stop.is_constant())
    return Slice(x, axis, WholesOf(start).at(0), WholesOf(stop).at(0), step);
  if (step == 0 || x.rank() == 0) throw Error("a slice needs an axis, and a step other than 0");
  return counted::Slice(x, x.Axis(axis), Reshape(start, {}), Reshape(stop, {}), step);
}

Value Select(const Value& x, int64_t axis, int64_t index) {
  if (x.extent(axis).is_counted()) return Take(x, axis, Whole(x.builder(), index));
  const int extent = x.size(axis);
  if (index < -extent || index >= extent)
    throw Error("index {} is outside an axis of {} elements", index, extent);
  index = FloorMod<int64_t>(index, extent);
  return Squeeze(Slice(x, axis, index, index + 1), {x.Axis(axis)});
}

Value Flip(const Value& x, const Ints& axes) {
  Value result = x;
  for (const int axis : x.rank() > 0 ? axes : Ints())
    result = Slice(result, axis, -1, INT32_MIN, -1);
  return result;
}

Value Roll(const Value& x, int64_t axis, int64_t shift) {
  const int64_t extent = x.size(axis);
  if (extent <= 1) return x;
  const int64_t cut = extent - FloorMod(shift, extent);
  return Concat({Slice(x, axis, cut, extent), Slice(x, axis, 0, cut)}, axis);
}

Values Split(const Value& x, int64_t axis, const Ints& sizes) {
  Values pieces;
  int64_t start = 0;
  for (const int size : sizes) {
    pieces.push_back(Slice(x, axis, start, start + CheckedCount(size)));
    start += size;
  }
  if (start != x.size(axis))
    throw Error("pieces of {} do not make up {} elements", ListText(sizes), x.size(axis));
  return pieces;
}

Values SplitEvery(const Value& x, int64_t axis, int64_t size) {
  const int extent = x.size(axis);
  if (size >= extent) return {x};
  if (size < 1) throw Error("pieces cannot have {} elements", size);
  xir::CheckOpCount(extent / size);
  Ints sizes(extent / size, static_cast<int>(size));
  if (extent % size != 0) sizes.push_back(static_cast<int>(extent % size));
  return Split(x, axis, sizes);
}

Values Unbind(const Value& x, int64_t axis) {
  xir::CheckOpCount(x.size(axis));
  Values pieces;
  for (int i = 0; i < x.size(axis); ++i) pieces.push_back(Select(x, axis, i));
  return pieces;
}

Value Concat(Values pieces, int64_t axis) {
  if (pieces.empty()) throw Error("it joins no tensors");
  xir::DataType type = pieces[0].type();
  for (const Value& piece : pieces) {
    if (piece.type() != type)
      type = piece.is_float() || type == xir::kFloat32 ? xir::kFloat32 : xir::kInt64;
  }
  if (std::ranges::all_of(pieces, &Value::empty)) {
    if (pieces[0].is_counted()) return pieces[0];
    int64_t total = 0;
    for (const Value& piece : pieces) total += piece.size(axis);
    return Empty(pieces[0].builder(), WithExtent(pieces[0], axis, total), type);
  }
  std::erase_if(pieces, std::mem_fn(&Value::empty));
  for (Value& piece : pieces) piece = Cast(piece, type);
  if (pieces.size() == 1) return pieces[0];
  if (std::ranges::any_of(pieces, &Value::is_counted))
    return counted::Concat(pieces, pieces[0].Axis(axis));
  return Apply("concat", pieces, {{"axis", pieces[0].Axis(axis)}});
}

Value Stack(Values pieces, int64_t axis) {
  for (Value& piece : pieces) piece = Unsqueeze(piece, axis);
  return Concat(std::move(pieces), axis);
}

Value Pad(const Value& x, const Ints& pads, PadMode mode, const Value& fill) {
  if (std::ssize(pads) != 2 * x.rank())
    throw Error("pads {} do not fit shape {}", ListText(pads), ListText(x.shape()));
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return x;
  if (IsPlainPad(x, pads, mode, fill)) {
    xir::Attrs attrs = {{"paddings", pads}};
    attrs.Set("mode", mode == PadMode::kConstant  ? "CONSTANT"
                      : mode == PadMode::kReflect ? "REFLECT"
                                                  : "SYMMETRIC");
    if (mode == PadMode::kConstant)
      attrs.Set("constant_values",
                std::vector(pads.size(), static_cast<float>(NumbersOf(fill)[0])));
    return Apply("pad", {x}, attrs);
  }
  Value result = x;
  // A reflection or a replicated edge sees what the other side crops. A circular border does not,
  // and a crop may reach into a constant one.
  if (std::ranges::min(pads) < 0 && (mode == PadMode::kConstant || mode == PadMode::kCircular)) {
    Ints growth = pads;
    for (int& pad : growth) pad = std::max(pad, 0);
    if (mode == PadMode::kConstant) result = Pad(result, growth, mode, fill);
    for (int axis = 0; axis < x.rank(); ++axis) {
      result = Slice(result, axis, int64_t{growth[2 * axis]} - pads[2 * axis],
                     std::max(result.size(axis) + std::min(pads[2 * axis + 1], 0), 0));
    }
    return mode == PadMode::kConstant ? result : Pad(result, growth, mode, fill);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (pads[2 * axis] != 0 || pads[2 * axis + 1] != 0)
      result = PadAxis(result, axis, pads[2 * axis], pads[2 * axis + 1], mode, fill);
  }
  return result;
}

Value PadBy(const Value& x, const Values& pads, PadMode mode, const Value& fill) {
  if (x.is_counted() || !std::ranges::all_of(pads, &Value::is_constant)) {
    if (mode != PadMode::kConstant) ThrowCounted();
    return counted::Pad(x, pads, fill);
  }
  Ints sizes;
  for (const Value& pad : pads) sizes.push_back(ExtentOf(pad).bound);
  return Pad(x, sizes, mode, fill);
}

Value DepthToSpace(const Value& x, int r, bool channel_first) {
  return PixelShuffle(channel_first ? x : TransposeChannels(x, CheckedCount(int64_t{r} * r), -1), r,
                      true);
}

Value SpaceToDepth(const Value& x, int r, bool channel_first) {
  const Value deep = PixelShuffle(x, r, false);
  return channel_first ? deep : TransposeChannels(deep, -1, r * r);
}

}  // namespace dpuforge::frontend
