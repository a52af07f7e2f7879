// Convolutions and pools over channels-first tensors, whose batch axis may be absent. Each is
// imported literally, between transposes to and from NHWC that a later pass cancels.
#pragma once

#include "frontend/algebra/shapes.h"

namespace dpuforge::frontend {

// One entry for each spatial axis, outermost first.
struct WindowSpec {
  Ints kernel;
  Ints stride;
  Ints dilation;
  Ints pad_before;
  Ints pad_after;

  [[nodiscard]] int axes() const { return static_cast<int>(kernel.size()); }
  [[nodiscard]] int span(int axis) const {
    return CheckedCount(int64_t{kernel[axis] - 1} * dilation[axis] + 1);
  }
  // Throws Error unless the lists are equally long and their entries possible.
  void Check() const;
};

// `values` with one entry for each of `axes`: a single one serves all, and none means `fallback`.
Ints PerAxis(Ints values, int axes, int fallback);

// For a transposed convolution the pads crop the result.
Value Convolve(const Value& x, const Value& weights, const OptionalValue& bias,
               const WindowSpec& window, int groups, bool transposed);

Value MaxPool(const Value& x, WindowSpec window, bool ceil_mode);
// Both give the maxima, and where they are in the flattened spatial axes.
Results MaxPoolWithIndices(const Value& x, WindowSpec window, bool ceil_mode);
Results AdaptiveMaxPool(const Value& x, const Ints& sizes);

Value AveragePool(const Value& x, WindowSpec window, bool ceil_mode, bool count_padding,
                  std::optional<int64_t> divisor);
Value AdaptiveAveragePool(const Value& x, const Ints& sizes);

// Between [..., C, spatial axes] and [..., C * taps, windows]. Overlapping windows add up.
Value UnfoldWindows(const Value& x, const WindowSpec& window);
Value FoldWindows(const Value& columns, const WindowSpec& window, const Ints& sizes);

}  // namespace dpuforge::frontend
