// From another framework's model to a float xmodel graph.
#pragma once

#include <string>
#include <string_view>

#include "xir/graph.h"

namespace dpuforge::frontend {

// A .pt2 file or a float .xmodel, by its extension. The graph is named after the file. Errors name
// it too.
[[nodiscard]] xir::Graph ImportFile(const std::string& path);

// The contents of a file from `torch.export.save`.
[[nodiscard]] xir::Graph ImportPt2(std::string_view bytes, const std::string& name);

}  // namespace dpuforge::frontend
