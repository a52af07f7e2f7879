// Chooses how each op is lowered.
#pragma once

#include <span>
#include <vector>

#include "dpu/target.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

// One for each op. A way is judged by the plan that it gets together with the ops around it, since
// one that is faster by itself may no longer share a segment with them.
[[nodiscard]] std::vector<int> ChooseWays(std::span<xir::Op* const> ops, const dpu::Target& target);

}  // namespace dpuforge::compiler
