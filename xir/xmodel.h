// Reading and writing xmodel files, ours and AMD's.
#pragma once

#include <string>
#include <string_view>

#include "xir/graph.h"

namespace dpuforge::xir {

// Throws Error unless the bytes are a well-formed graph: unique op names, producers before their
// users, tensors within the limits, and a subgraph tree that names each op at most once. What ops
// mean is the operator registry's to check.
[[nodiscard]] Graph ParseXmodel(std::string_view bytes);
[[nodiscard]] Graph LoadXmodel(const std::string& path);

// One graph always gives the same bytes.
[[nodiscard]] std::string SerializeXmodel(const Graph& graph);
void SaveXmodel(const Graph& graph, const std::string& path);

}  // namespace dpuforge::xir
