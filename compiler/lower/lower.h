// From `-fix` ops to layers.
#pragma once

#include <span>
#include <vector>

#include "compiler/lower/layer.h"
#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

// The layers of a DPU subgraph, whose ops `WhyNotOnDpu` accepts. There are none for an op that only
// names bytes which are in place already. `storage` gains the temporaries and constants they need.
[[nodiscard]] std::vector<Layer> Lower(std::span<xir::Op* const> ops, Storage& storage,
                                       const dpu::Target& target);

}  // namespace dpuforge::compiler
