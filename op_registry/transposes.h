// Rewrites that remove a reshape or a transpose, for `Sweep`. They serve float and quantized
// graphs.
#pragma once

#include "op_registry/builder.h"

namespace dpuforge {

inline bool IsTranspose(const xir::Op& op) { return op.type() == "transpose"; }

// Every view becomes at most one reshape.
xir::Op* MergeViews(xir::Op& op, Builder& builder);

xir::Op* MergeTransposes(xir::Op& op, Builder& builder);

// Where only axes of length 1 move.
xir::Op* IdleTransposeToReshape(xir::Op& op, Builder& builder);

// A dense layer on a flattened, transposed map: its weights are reordered instead.
xir::Op* FoldTransposeIntoDense(xir::Op& op, Builder& builder);

}  // namespace dpuforge
