#include "op_registry/int8/moves.h"

#include <algorithm>

#include "base/error.h"
#include "base/math.h"
#include "base/text.h"

namespace dpuforge {
namespace {

constexpr int kMaxBlockFactor = 64;
constexpr size_t kMaxMirroredAxes = 6;  // Each triples the blocks.

int Extent(int64_t extent) {
  if (extent > INT32_MAX) throw Error("its result is past the limit of 2 GiB");
  return static_cast<int>(extent);
}

bool MaskHas(const xir::Op& op, std::string_view mask, int axis) {
  return (op.attr(mask, 0) >> axis & 1) != 0;
}

// Indices are as in Python.
Moves Slice(const xir::Op& op) {
  const auto& begins = op.attr<xir::Ints>("begin");
  const auto& ends = op.attr<xir::Ints>("end");
  const auto& steps = op.attr<xir::Ints>("strides");
  Moves moves = {op.input().shape(), {{}}};
  if (begins.size() != moves.shape.size() || ends.size() != begins.size() ||
      steps.size() != begins.size() || std::ranges::count(steps, 0) > 0) {
    throw Error("begin, end and strides need an entry for each axis, and no stride may be 0");
  }
  if (op.attr("ellipsis_mask", 0) != 0 || op.attr("new_axis_mask", 0) != 0)
    throw Error("ellipsis_mask and new_axis_mask are not supported");
  for (int axis = 0; int& extent : moves.shape) {
    const int64_t step = steps[axis];
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = low + extent;
    const auto index = [&](int64_t i) { return std::clamp(i < 0 ? i + extent : i, low, high); };
    const int64_t begin =
        MaskHas(op, "begin_mask", axis) ? (step > 0 ? low : high) : index(begins[axis]);
    const int64_t end = MaskHas(op, "end_mask", axis) ? (step > 0 ? high : low) : index(ends[axis]);
    const int64_t count = MaskHas(op, "shrink_axis_mask", axis)
                              ? 1
                              : CeilDiv(step > 0 ? end - begin : begin - end, std::abs(step));
    if (count < 1 || begin < 0 || begin >= extent)
      throw Error("it leaves nothing of axis {}", axis);
    extent = static_cast<int>(count);
    moves.blocks[0].push_back({extent, static_cast<int>(begin), count > 1 ? steps[axis] : 1});
    ++axis;
  }
  return moves;
}

Moves Pad(const xir::Op& op) {
  const auto& pads = op.attr<xir::Ints>("paddings");
  const auto& mode = op.attr<std::string>("mode");
  Moves moves = {op.input().shape(), {{}}};
  if (pads.size() != 2 * moves.shape.size() || std::ranges::min(pads) < 0)
    throw Error("paddings cannot be {}", ListText(pads));
  if (mode == "CONSTANT" && op.type() == "pad") {
    moves.fill = 0;  // The kernel reads the float itself.
  } else if (mode == "CONSTANT") {
    const xir::Bytes values = op.attr("constant_values", xir::Bytes());
    if (values.view().find_first_not_of(values.view().substr(0, 1)) != std::string_view::npos)
      throw Error("its constant_values must all be the same");
    moves.fill = values.view().empty() ? int8_t{0} : values.as<int8_t>()[0];
  } else if (mode != "SYMMETRIC" && mode != "REFLECT") {
    throw Error("mode cannot be '{}'", mode);
  }
  const int skipped = mode == "REFLECT" ? 1 : 0;  // The edge itself.
  size_t mirrored = 0;
  for (size_t axis = 0; int& extent : moves.shape) {
    const int before = pads[2 * axis];
    const int after = pads[2 * axis++ + 1];
    const int padded = Extent(int64_t{before} + extent + after);
    std::vector<AxisMove> runs = {{.count = extent, .to = before}};
    if (!moves.fill && padded > extent) {
      if (std::max(before, after) + skipped > extent || ++mirrored > kMaxMirroredAxes)
        throw Error("shape {} cannot be mirrored by {}", ListText(op.input().shape()),
                    ListText(pads));
      if (before > 0) runs.push_back({before, before - 1 + skipped, -1, 0});
      if (after > 0) runs.push_back({after, extent - 1 - skipped, -1, before + extent});
    }
    std::vector<Move> blocks;
    for (const Move& block : moves.blocks) {
      for (const AxisMove& run : runs) blocks.emplace_back(block).push_back(run);
    }
    moves.blocks = std::move(blocks);
    extent = padded;
  }
  return moves;
}

// Between a small map and a large one with factor^2 times fewer channels.
Moves DepthAndSpace(const xir::Op& op) {
  const bool shuffles = op.type() == "pixel-shuffle" || op.type() == "pixel-shuffle-fix";
  const bool enlarges = op.attr<bool>(shuffles ? "upscale" : "reverse");
  const int factor =
      op.attr<int>(op.type() == "gstiling" || op.type() == "tile-fix" ? "stride" : "scale");
  if (factor < 1 || factor > kMaxBlockFactor) throw Error("its factor cannot be {}", factor);
  const int area = factor * factor;
  // Darknet's reorg also transposes each run of `area` rows of the large map.
  const int turns = op.type() == "reorg" || op.type() == "reorg-fix" ? factor : 1;
  const xir::Shape& in = op.input().shape();
  const bool fits =
      in.size() == 4 && (enlarges ? in[3] % area == 0 && in[1] % turns == 0
                                  : in[1] % (factor * turns) == 0 && in[2] % factor == 0);
  if (!fits) throw Error("shape {} does not fit a factor of {}", ListText(in), factor);

  const int rows = enlarges ? in[1] : in[1] / factor;
  const int columns = enlarges ? in[2] : in[2] / factor;
  const int channels = enlarges ? in[3] / area : in[3];
  Moves moves = {enlarges ? xir::Shape{in[0], Extent(int64_t{rows} * factor),
                                       Extent(int64_t{columns} * factor), channels}
                          : xir::Shape{in[0], rows, columns, Extent(int64_t{channels} * area)},
                 {}};
  for (int cell = 0; cell < area; ++cell) {
    for (int turn = 0; turn < turns; ++turn) {
      Move& block = moves.blocks.emplace_back(
          Move{{in[0]},
               {rows / turns, turn, turns, cell / factor * turns + turn, factor * turns},
               {columns, 0, 1, cell % factor, factor},
               {channels, shuffles ? cell : cell * channels, shuffles ? area : 1}});
      if (enlarges) continue;
      for (AxisMove& axis : block)
        axis = {axis.count, axis.to, axis.to_step, axis.from, axis.from_step};
    }
  }
  return moves;
}

}  // namespace

bool IsSlice(const xir::Op& op) {
  return op.type() == "strided_slice" || op.type() == "strided_slice-fix";
}

Moves MovesOf(const xir::Op& op) {
  if (IsSlice(op)) return Slice(op);
  return op.type() == "pad" || op.type() == "pad-fix" ? Pad(op) : DepthAndSpace(op);
}

}  // namespace dpuforge
