// Reads the machine code of ISA0, the instruction set of Vitis AI 2.0 and older. We write none.
#pragma once

#include <string_view>

#include "dpu/instruction.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

// The ISA1 instructions that do the same, for the simulator and the cycle model. Throws Error as
// `Decode` does.
[[nodiscard]] Program TranslateIsa0(std::string_view code, const Target& target);

}  // namespace dpuforge::dpu
