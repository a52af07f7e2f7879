// Orders work across the DPU's four engines.
#pragma once

#include "dpu/instruction.h"
#include "dpu/target.h"

namespace dpuforge::compiler {

enum class Overlap : uint8_t { kFull, kNone };

// Each engine runs its own instructions in order, and engines overlap freely unless a token makes
// one wait. `program` must be correct when run one instruction at a time, with final bank
// addresses, and end with a SAVE and END. The result is correct under every overlap, and no signal
// is more than `dpu::kMaxTokenLead` ahead. A SAVE with `hp_id` 1 forms a pair with the one before
// it. No other stage sets token bits.
[[nodiscard]] dpu::Program InsertTokens(dpu::Program program, const dpu::Target& target,
                                        Overlap overlap = Overlap::kFull);

}  // namespace dpuforge::compiler
