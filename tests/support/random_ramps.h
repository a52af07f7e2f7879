// Random operands for the composite activations.
#pragma once

#include <algorithm>
#include <random>

#include "dpu/limits.h"
#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::test {

// A `ramps-fix` of any kind and length. Most rise within int8's range, and some saturate at once.
inline xir::Op& AddRandomRamps(Builder& builder, xir::Op& x, std::mt19937& random) {
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  const RampKind kind = {.gates = below(3) > 0, .is_signed = below(4) == 0};
  std::vector<int8_t> values(size_t{1} * (1 + below(kMaxRamps)) * x.shape().back());
  xir::Attrs attrs = kind.ToAttrs();
  for (const char* name : {"weights", "biases"}) {
    std::ranges::generate(values, [&] { return below(256) - 128; });
    attrs.Set(name, xir::Bytes::Of(values));
  }
  const int shift = below(4) == 0 ? below(dpu::kMaxConvShift + 1) : 6;
  attrs.Set("shift_cut", shift);
  attrs.Set("shift_bias", shift + 1 + below(2));
  return builder.AddFixed("ramps-fix", {&x}, attrs,
                          kind.gates ? PositionOf(x) + below(3) - 1 : kLevelPosition);
}

}  // namespace dpuforge::test
