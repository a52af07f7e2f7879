// The anchor boxes of Caffe's SSD.
#pragma once

#include "op_registry/numeric/array.h"

namespace dpuforge {

// Of a `priorbox` op, as [1, 2, 4 x boxes]: their corners as shares of the picture, and then their
// variances. Throws Error if its attributes make no sense.
[[nodiscard]] Array PriorBoxes(const xir::Op& op);

}  // namespace dpuforge
