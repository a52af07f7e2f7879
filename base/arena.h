// Packs buffers into one block of memory, reusing the space of those that are dead.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace dpuforge {

struct Lifetime {
  int64_t bytes = 0;
  int first_step = 0;  // Both ends count as live.
  int last_step = 0;
};

struct ArenaPlan {
  std::vector<int64_t> offsets;  // One per buffer.
  int64_t bytes = 0;
};

[[nodiscard]] ArenaPlan PlanArena(std::span<const Lifetime> buffers, int64_t alignment);

}  // namespace dpuforge
