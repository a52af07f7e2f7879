// Cuts a subgraph's layers into segments, and those into passes. This is the only stage that
// searches.
#pragma once

#include <vector>

#include "compiler/lower/storage.h"
#include "compiler/schedule/banks.h"
#include "compiler/schedule/cost.h"

namespace dpuforge::compiler {

struct SegmentPlan {
  Segment segment;
  Order order;
  Tiling tiling;
  std::vector<Ring> rings;
  Cost cost;
};

// It can be moved but not copied, since its stages point at its nodes.
struct Plan {
  Plan() = default;
  Plan(Plan&&) = default;
  Plan& operator=(Plan&&) = default;

  std::vector<Node> nodes;
  std::vector<SegmentPlan> segments;
};

enum class Effort : uint8_t {
  kNaive,  // Every layer goes from DDR to DDR. It is legal for all that the partitioner accepts.
  kSearch,
};

// `storage` gains the weights of the work that moves from the ALU to CONV.
[[nodiscard]] Plan MakePlan(std::vector<Layer> layers, Storage& storage, Effort effort,
                            const dpu::Target& target);

struct Price {
  double cost;   // It is infinite if no plan fits.
  double bytes;  // To and from DDR. The cost has a charge for them.
};
// What the search expects of its best plan for some layers.
[[nodiscard]] Price PriceOf(std::vector<Layer> layers, const Storage& storage,
                            const dpu::Target& target);

// One for each buffer of `storage`.
[[nodiscard]] std::vector<BufferUse> BufferUses(const Plan& plan, const Storage& storage);

}  // namespace dpuforge::compiler
