// Shares work that either can do between CONV and the ALU.
#pragma once

#include <cstdint>
#include <span>

#include "compiler/schedule/segment.h"

namespace dpuforge::compiler {

// The `Fusion::ramps_on_conv` that leaves the busier of the two engines least to do. A ramp costs
// CONV the more, the more words a pixel has; in a chunked segment those are few.
[[nodiscard]] uint64_t BalanceRamps(std::span<const Node> nodes, bool chunked,
                                    const dpu::Target& target);

// The most that is worth a try for some layers.
[[nodiscard]] Sharing UsefulSharing(std::span<const Node> nodes, const dpu::Target& target);

}  // namespace dpuforge::compiler
