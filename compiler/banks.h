// Gives virtual buffers their words in the banks.
#pragma once

#include <span>
#include <vector>

#include "compiler/tasks.h"

namespace dpuforge::compiler {

// The first word of each buffer. A ring is handed out round and round, so that the space which is
// reused is the one that has been free longest; that is what lets loads run ahead.
[[nodiscard]] std::vector<int> AllocateBanks(std::span<const Buffer> buffers);

[[nodiscard]] int FirstBank(Ring ring, const dpu::Target& target);

}  // namespace dpuforge::compiler
