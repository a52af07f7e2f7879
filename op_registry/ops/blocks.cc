// Operators that move blocks of elements, float and int8.
#include <algorithm>
#include <bit>

#include "base/error.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/int8/moves.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/families.h"
#include "op_registry/registry.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

TensorType InferMove(const xir::Op& op) {
  if (IsFixedPoint(op)) RequireType(op, xir::kFixed8);
  if (op.type() == "pad") RequireType(op, xir::kFloat32);
  xir::Shape shape;
  for (int axis = 0; const int extent : MovesOf(op).shape) {
    if (!IsSlice(op) || (op.attr("shrink_axis_mask", 0) >> axis++ & 1) == 0)
      shape.push_back(extent);
  }
  return {shape.empty() ? xir::Shape{1} : shape, op.input().data_type()};
}

float FloatFill(const xir::Op& op) {
  const std::vector<float> values = FillsOf(op);
  const auto differs = [](float a, float b) {
    return std::bit_cast<int32_t>(a) != std::bit_cast<int32_t>(b);
  };
  if (std::ranges::adjacent_find(values, differs) != values.end())
    throw Error("its constant_values must all be the same");
  return values.empty() ? 0 : values[0];
}

template <class T>
Kernel Moving(const xir::Op& op) {
  struct Block {
    Walk walk;
    int64_t from;
    int64_t to;
  };
  const Moves moves = MovesOf(op);
  std::vector<Block> blocks;
  for (const Move& move : moves.blocks) {
    xir::Shape counts;
    Strides from_steps = DenseStrides(op.input().shape());
    Strides to_steps = DenseStrides(moves.shape);
    int64_t from = 0;
    int64_t to = 0;
    for (size_t axis = 0; axis < move.size(); ++axis) {
      counts.push_back(move[axis].count);
      from += move[axis].from * from_steps[axis];
      to += move[axis].to * to_steps[axis];
      from_steps[axis] *= move[axis].from_step;
      to_steps[axis] *= move[axis].to_step;
    }
    blocks.push_back({{counts, {from_steps, to_steps}}, from, to});
  }
  std::optional<T> fill = moves.fill;
  if (fill && op.type() == "pad") fill = static_cast<T>(FloatFill(op));
  return [blocks, fill, shift = IsFixedPoint(op) ? RescaleShift(op.input(), op) : 0,
          count = op.output().elements()](const Call& call) {
    if (fill) std::fill_n(call.Out<T>(), count, *fill);
    for (const Block& block : blocks) {
      const Walk& walk = block.walk;
      const Plane plane = {walk.plane_runs(),
                           walk.run_length(),
                           {walk.plane_steps()[0], walk.run_steps()[0]},
                           {walk.plane_steps()[1], walk.run_steps()[1]}};
      walk.ForEachPlane([&](int64_t /*position*/, const Walk::Offsets& at) {
        ForEachChunk(
            call.pool, plane.rows,
            [&](int64_t first, int64_t rows) {
              T* out = call.Out<T>() + block.to + at[1] + first * plane.to.row;
              CopyPlane({rows, plane.length, plane.from, plane.to}, sizeof(T),
                        call.In<T>() + block.from + at[0] + first * plane.from.row, out);
              if (shift == 0 || !fill) return;
              for (int64_t row = 0; row < rows;
                   ++row, out += plane.to.row) {  // The fill is not shifted.
                for (int64_t i = 0; i < plane.length; ++i)
                  out[i * plane.to.element] =
                      dpu::Requantize(static_cast<int64_t>(out[i * plane.to.element]), shift);
              }
            },
            plane.length);
      });
    }
    if (shift != 0 && !fill) RescaleValues(call.Out<int8_t>(), count, shift, call.Out<int8_t>());
  };
}

Kernel MoveKernel(const xir::Op& op) {
  return DispatchType(op.data_type(), [&]<class T>(T) { return Moving<T>(op); });
}

// The elements that lie together on both sides.
int64_t RunOf(const Move& move, const xir::Shape& from, const xir::Shape& to) {
  int64_t run = 1;
  for (size_t axis = move.size(); axis-- > 0;) {
    const AxisMove& along = move[axis];
    if (along.count > 1 && (along.from_step != 1 || along.to_step != 1)) break;
    run *= along.count;
    if (along.count != from[axis] || along.count != to[axis]) break;
  }
  return run;
}

Work MoveWork(const xir::Op& op) {
  const Moves moves = MovesOf(op);
  const int64_t run = moves.blocks.empty()
                          ? op.output().elements()
                          : RunOf(moves.blocks[0], op.input().shape(), moves.shape);
  return CopyWork(Elements(op), op.data_type(), run);
}

OpDef AxisMoveOp(const char* type, const char* doc, std::vector<std::string_view> per_axis_attrs) {
  OpDef def = MoveOp(type, doc);
  def.layout = Layout::kAxes;
  def.per_axis_attrs = std::move(per_axis_attrs);
  return def;
}

template <class T>
Kernel GatheringChannels(const xir::Op& op) {
  return [channels = ChannelsOf(op), width = op.input().shape().back(),
          shift = std::is_integral_v<T> ? RescaleShift(op.input(), op) : 0,
          count = op.output().elements()](const Call& call) {
    const int64_t picked = std::ssize(channels);
    ForEachChunk(
        call.pool, count / picked,
        [&](int64_t first, int64_t pixels) {
          const T* in = call.In<T>() + first * width;
          T* out = call.Out<T>() + first * picked;
          for (int64_t c = 0; c < picked; ++c)
            CopyPlane({1, pixels, {0, width}, {0, picked}}, sizeof(T), in + channels[c], out + c);
          if constexpr (std::is_integral_v<T>) {
            if (shift != 0) RescaleValues(out, pixels * picked, shift, out);
          }
        },
        picked);
  };
}

}  // namespace

OpDef MoveOp(const char* type, const char* doc, bool in_xir) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kFixed,
          .in_xir = in_xir,
          .infer = InferMove,
          .prepare = MoveKernel,
          .work = MoveWork};
}

OpDef GatherChannels(const char* type, const char* doc, xir::DataType data_type) {
  return {
      .type = type,
      .doc = doc,
      .layout = Layout::kFixed,
      .infer =
          [data_type](const xir::Op& op) {
            RequireType(op, data_type);
            const xir::Ints& channels = ChannelsOf(op);
            xir::Shape shape = op.input().shape();
            if (channels.empty() || std::ranges::min(channels) < 0 ||
                std::ranges::max(channels) >= shape.back())
              throw Error("channels must list some of the input's {}", shape.back());
            shape.back() = static_cast<int>(channels.size());
            return TensorType{shape, data_type};
          },
      .prepare = data_type == xir::kFloat32 ? GatheringChannels<float> : GatheringChannels<int8_t>,
      .work = PerResult<Effort::kStridedMove>};
}

std::vector<OpDef> Blocks() {
  return {AxisMoveOp("strided_slice", "A slice by `begin`, `end` and `strides`, as in Python.",
                     {"begin", "end", "strides"}),
          AxisMoveOp("pad", "Pads each axis by its pair in `paddings`, in a `mode`.", {"paddings"}),
          MoveOp("pixel-shuffle",
                 "Depth to space by `scale` in PyTorch's order, or without `upscale` the reverse."),
          MoveOp("gstiling", "Space to depth by `stride`, or with `reverse` depth to space."),
          MoveOp("reorg", "Space to depth by `scale`, in Darknet's order."),
          GatherChannels("gather-channels",
                         "The listed `channels` of each pixel: a channel shuffle.", xir::kFloat32)};
}

}  // namespace dpuforge::ops
