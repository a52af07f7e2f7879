// Our side of the C interface in <dpuforge/plugin.h>.
#pragma once

#include <dpuforge/plugin.h>

#include <string>
#include <vector>

#include "op_registry/custom/custom_ops.h"

namespace dpuforge {

// `op` must outlive the result.
[[nodiscard]] CustomOp AdaptPluginOp(const dpuforge_op& op);

// The library stays loaded, since kernels may outlive any owner.
[[nodiscard]] std::vector<CustomOp> OpenPlugin(const std::string& path);

// One of the `DPUFORGE_` element types.
[[nodiscard]] int32_t PluginTypeCode(xir::DataType type);

}  // namespace dpuforge
