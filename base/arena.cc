#include "base/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/math.h"

namespace dpuforge {

ArenaPlan PlanArena(std::span<const Lifetime> buffers, int64_t alignment) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return buffers[i].first_step; });

  ArenaPlan plan;
  plan.offsets.resize(buffers.size());
  std::multimap<int64_t, const Lifetime*> live;  // By offset.
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    std::erase_if(live,
                  [&](const auto& entry) { return entry.second->last_step < buffer.first_step; });
    int64_t offset = 0;
    for (const auto& [start, other] : live) {
      if (offset + buffer.bytes <= start) break;
      offset = std::max(offset, RoundUp(start + other->bytes, alignment));
    }
    live.emplace(offset, &buffer);
    plan.offsets[index] = offset;
    plan.bytes = std::max(plan.bytes, offset + buffer.bytes);
  }
  return plan;
}

}  // namespace dpuforge
