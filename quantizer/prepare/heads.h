// Finds the heads of a product of two activations in the channels of the tensors that it comes
// from.
#pragma once

#include "op_registry/builder.h"

namespace dpuforge::quantizer {

// The same as `matmul`, by a `head-matmul` that takes its name; or null if its stacks broadcast.
// The transposes, slices and factors before it go where they can.
[[nodiscard]] xir::Op* AsHeadMatmul(xir::Op& matmul, Builder& builder);

}  // namespace dpuforge::quantizer
