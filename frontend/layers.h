// Layers over channels-first tensors, with PyTorch's meaning. Each is imported literally, between
// transposes to and from NHWC that a later pass cancels.
#pragma once

#include "frontend/value.h"

namespace dpuforge::frontend {

// One entry for each spatial axis, outermost first.
struct WindowSpec {
  Ints kernel;
  Ints stride;
  Ints dilation;
  Ints pad_before;
  Ints pad_after;

  [[nodiscard]] int axes() const { return static_cast<int>(kernel.size()); }
};

// `values` with one entry for each of `axes`: a single one serves all, and none means `fallback`.
Ints PerAxis(Ints values, int axes, int fallback);

// The batch axis may be absent. For a transposed convolution the pads crop the result.
Value Convolve(const Value& x, const Value& weights, const OptionalValue& bias,
               const WindowSpec& window, int groups, bool transposed);

// x * weights^T + bias.
Value Linear(const Value& x, const Value& weights, const OptionalValue& bias);

Value BatchNorm(const Value& x, const OptionalValue& gain, const OptionalValue& offset,
                const Value& mean, const Value& variance, double epsilon);

Value MaxPool(const Value& x, WindowSpec window, bool ceil_mode);
Value AveragePool(const Value& x, WindowSpec window, bool ceil_mode, bool count_padding,
                  std::optional<int> divisor);
Value AdaptiveAveragePool(const Value& x, const Ints& sizes);

// Of an [N, C, H, W] map, with pixel centres as PyTorch places them.
Value Resize(const Value& x, const Ints& sizes, bool bilinear, bool align_corners);

}  // namespace dpuforge::frontend
