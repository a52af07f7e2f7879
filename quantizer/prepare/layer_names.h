// How a configuration names layers.
#pragma once

#include <string>

#include "xir/graph.h"

namespace dpuforge::quantizer {

// `name` is an op's or a module's, or a pattern with wildcards. `type` is an op's, or the class of
// a module around it. An empty one picks nothing, and nothing picks a constant.
[[nodiscard]] bool IsPicked(const xir::Op& op, const std::string& name, const std::string& type);

// As `Suggestion`, among the names and types of the graph's layers.
[[nodiscard]] std::string SuggestLayer(const xir::Graph& graph, const std::string& word);

}  // namespace dpuforge::quantizer
