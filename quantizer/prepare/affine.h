// Arithmetic with constants that amounts to one gain and one offset for each channel.
#pragma once

#include <optional>
#include <vector>

#include "op_registry/builder.h"

namespace dpuforge::quantizer {

// gain * x + offset. Each list has one number, or one for each channel.
struct Affine {
  xir::Op* x;
  std::vector<float> gains = {1};
  std::vector<float> offsets = {0};

  // This, followed by `next`.
  [[nodiscard]] Affine Then(const Affine& next) const;
};
[[nodiscard]] std::optional<Affine> AsAffine(const xir::Op& op);

// As a depthwise convolution of one pixel, which has the settings of `op`. The result is a map.
xir::Op& AsDepthwise(const Affine& affine, Builder& builder, const xir::Op& op);

// The one number that an op multiplies all of its input by, unless it is to stay in float.
[[nodiscard]] std::optional<float> AsFactor(const xir::Op& op);

}  // namespace dpuforge::quantizer
