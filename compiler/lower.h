// From `-fix` ops to layers.
#pragma once

#include <vector>

#include "compiler/ddr_layout.h"
#include "compiler/layer.h"

namespace dpuforge::compiler {

// The layers that compute an op which `WhyNotOnDpu` accepts. There are none for an op that only
// names bytes which are in place already.
[[nodiscard]] std::vector<Layer> Lower(const xir::Op& op, const DdrLayout& layout,
                                       const dpu::Target& target);

}  // namespace dpuforge::compiler
