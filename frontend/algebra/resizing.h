// Resizing and grid sampling of channels-first tensors.
#pragma once

#include <functional>
#include <utility>

#include "frontend/algebra/shapes.h"
#include "op_registry/numeric/interpolation.h"

namespace dpuforge::frontend {

// For each output along one axis, the inputs that it mixes.
struct Taps {
  Ints counts;
  Ints sources;
  std::vector<float> weights;

  void Add(int source, double weight) {
    sources.push_back(source);
    weights.push_back(static_cast<float>(weight));
  }
  void EndOutput() {
    counts.push_back(static_cast<int>(sources.size() - std::exchange(ended_, sources.size())));
  }

 private:
  size_t ended_ = 0;
};

// Weighted sums, or with `maximum` the largest source.
Value Resample(const Value& x, int64_t axis, const Taps& taps, bool maximum = false);

struct Filter {
  enum class Kind : uint8_t { kNearest, kLinear, kCubic };
  Kind kind = Kind::kNearest;  // It takes the input at or before the position.
  double cubic_slope = kUsualCubicSlope;
  double stretch = 1;        // Above 1 against aliasing.
  bool inside_only = false;  // Otherwise taps beyond the edge read the edge.
};

// `position` gives the input coordinate of an output, with pixel centres at whole numbers.
[[nodiscard]] Taps FilterTaps(int inputs, int outputs, const Filter& filter,
                              const std::function<double(int)>& position);

// PyTorch's `nearest`, or with `centres` its `nearest-exact`, for outputs that lie `step` inputs
// apart. It computes positions in float32, and that rounding decides which pixel is nearest.
[[nodiscard]] Taps NearestTaps(int inputs, int outputs, float step, bool centres);

// One entry for each of the last axes. What XIR's `resize` can do becomes that op.
Value Resize(const Value& x, const std::vector<Taps>& taps);

// `mode` and `border` are PyTorch's numbers.
Value GridSample(const Value& x, const Value& grid, int mode, int border, bool align_corners);
// The grid that [N, axes, axes + 1] transforms give for a result of `shape`.
Value AffineGrid(const Value& transforms, const Shape& shape, bool align_corners);

}  // namespace dpuforge::frontend
