// CONV can apply one weight to each channel, as the ALU does, if that is the diagonal of a matrix.
#pragma once

#include "compiler/schedule/plan.h"

namespace dpuforge::compiler {

// Gives those matrices to the stages whose work has moved to CONV, in whole or in part.
void StoreDiagonals(SegmentPlan& plan, Storage& storage, const dpu::Target& target);

}  // namespace dpuforge::compiler
