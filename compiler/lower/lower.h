// From `-fix` ops to layers.
#pragma once

#include <span>
#include <vector>

#include "compiler/lower/layer.h"
#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

struct LoweredOp {
  std::vector<Layer> layers;  // None for an op that only names bytes which are in place already.
  int ways;  // Of lowering it. All give the same bytes, and way 0 is the plainest and always fits.
};

// One op of a DPU subgraph, whose ops `WhyNotOnDpu` accepts. `storage` gains the temporaries and
// constants that it needs.
[[nodiscard]] LoweredOp LowerOp(std::span<xir::Op* const> ops, int index, int way, Storage& storage,
                                const dpu::Target& target);

// The layers of several ops, with those that are faster as one made one.
[[nodiscard]] std::vector<Layer> Joined(std::vector<Layer> layers, Storage& storage,
                                        const dpu::Target& target);

// Both steps for all ops, with one of `ways` for each.
[[nodiscard]] std::vector<Layer> Lower(std::span<xir::Op* const> ops, std::span<const int> ways,
                                       Storage& storage, const dpu::Target& target);

}  // namespace dpuforge::compiler
