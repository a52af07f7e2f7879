// The element-wise engine cannot subtract, and its only activation is ReLU. A convolution whose
// weights are powers of two does the rest, with the same single rounding.
#pragma once

#include "op_registry/builder.h"

namespace dpuforge {

// For `Sweep`, on a quantized graph. It rewrites a difference, a sum that a leaky ReLU or a ReLU6
// follows, and a ReLU6 of its own.
xir::Op* SumToConvolution(xir::Op& op, Builder& builder);

}  // namespace dpuforge
