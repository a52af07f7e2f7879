// The element-wise engine cannot subtract, and its only activation is ReLU. A convolution whose
// weights are powers of two does the rest, with the same single rounding.
#pragma once

#include <array>

#include "base/function_ref.h"
#include "op_registry/builder.h"

namespace dpuforge {

// Marks a tensor as being on the grid of a position, and returns what its readers are to read.
using OnGrid = FunctionRef<xir::Op&(xir::Op&, int position)>;

// For an `add` or `sub` of two tensors with those positions. Null if their shapes differ, or the
// positions are too far apart. The result may need a reshape.
xir::Op* SumAsConvolution(const xir::Op& op, std::array<int, 2> positions, Builder& builder,
                          OnGrid on_grid);

// For `Sweep`, on a quantized graph. It rewrites a difference, a sum that a leaky ReLU or a ReLU6
// follows, and a ReLU6 of its own.
xir::Op* SumToConvolution(xir::Op& op, Builder& builder);

}  // namespace dpuforge
