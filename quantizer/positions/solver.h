// Makes fix positions legal for the DPU.
#pragma once

#include "quantizer/prepare/plan.h"
#include "quantizer/prepare/quant_info.h"

namespace dpuforge::quantizer {

// `info` holds a wanted position for everything in `plan`, and afterwards the nearest legal ones.
// Legal positions are left as they are.
//
// A layer's rule changes only its own parameters and result, so one sweep settles all. A position
// is raised only where that cannot saturate anything.
void SolvePositions(const Int8Plan& plan, QuantInfo& info);

}  // namespace dpuforge::quantizer
