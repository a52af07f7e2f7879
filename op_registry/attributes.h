// The one reader of each attribute that several files need. Those of windows are in window.h, and
// those of int8 arithmetic in int8/fixed_point.h.
#pragma once

#include "base/error.h"
#include "op_registry/numeric/strides.h"
#include "xir/graph.h"

namespace dpuforge {

// In 0..rank-1 of the first input.
inline int AxisOf(const xir::Op& op) {
  return NormalizeAxis(op.attr<int>("axis"), op.input().rank());
}

// Of a transpose, a `gather-channels`, a leaky ReLU, an average pool and a `matmul`.
inline const xir::Ints& OrderOf(const xir::Op& op) { return op.attr<xir::Ints>("order"); }
inline const xir::Ints& ChannelsOf(const xir::Op& op) { return op.attr<xir::Ints>("channels"); }
inline float LeakySlopeOf(const xir::Op& op) { return op.attr<float>("alpha"); }
inline bool CountsPadding(const xir::Op& op) { return op.attr("count_include_pad", true); }
inline bool IsTransposed(const xir::Op& op, int operand) {
  return op.attr(operand == 0 ? "transpose_a" : "transpose_b", false);
}

// What a float `pad` fills with. The values are all the same, and none means 0.
inline std::vector<float> FillsOf(const xir::Op& op) {
  return op.attr("constant_values", std::vector<float>());
}

struct ResizeMode {
  bool nearest;  // Otherwise bilinear.
  bool aligns_corners;
  bool half_pixel_centres;
};
// Throws Error for any other mode.
inline ResizeMode ResizeModeOf(const xir::Op& op) {
  const auto& mode = op.attr<std::string>("mode");
  if (mode != "NEAREST" && mode != "BILINEAR") throw Error("mode cannot be '{}'", mode);
  return {mode == "NEAREST", op.attr("align_corners", false), op.attr("half_pixel_centers", false)};
}

}  // namespace dpuforge
