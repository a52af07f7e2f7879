// From tasks to instructions.
#pragma once

#include <span>

#include "compiler/tasks.h"
#include "dpu/instruction.h"

namespace dpuforge::compiler {

// The program is correct one instruction at a time, and ends with END. It has no tokens yet.
[[nodiscard]] dpu::Program Emit(const Schedule& schedule, std::span<const int> first_words,
                                const dpu::Target& target);

}  // namespace dpuforge::compiler
