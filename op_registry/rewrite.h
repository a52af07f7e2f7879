// Applies one-op rewrites to a graph.
#pragma once

#include <initializer_list>

#include "op_registry/builder.h"

namespace dpuforge {

// The grid that another quantizer gave an op's values: lowest, highest and step. A replacement
// inherits it.
inline constexpr std::string_view kGridAttr = "given_grid";
// The rounding to that grid is part of the function, so nothing may be folded across it.
inline constexpr std::string_view kFirmGridAttr = "firm_grid";

// Returns the op that takes the place of `op`, or null to leave it. `builder` inserts before it.
using Rewrite = xir::Op* (*)(xir::Op & op, Builder& builder);

// Tries the rewrites on each op, producers first, and removes what is then dead. A replacement is
// itself offered to the rewrites.
void Sweep(xir::Graph& graph, std::initializer_list<Rewrite> rewrites);

// An op like `op` on other operands. It inherits the name, which users know their layer by.
xir::Op& Rebuild(xir::Op& op, Builder& builder, const std::vector<xir::Op*>& operands,
                 xir::Attrs attrs);

}  // namespace dpuforge
