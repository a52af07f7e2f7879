// What the compiler's searches count besides the cycle model.
#pragma once

#include "dpu/timing.h"

namespace dpuforge::compiler {

// The CPU, video and other cores share the memory, so a byte costs something even while the DPU has
// time to spare. This is half of its time on the bus.
inline constexpr double kCyclesPerByte = 0.5 / dpu::kDdrBytesPerCycle;

}  // namespace dpuforge::compiler
