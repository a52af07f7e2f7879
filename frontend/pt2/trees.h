// The nesting of a model's arguments and results, in the JSON form that an xmodel stores.
//
// A node is {"tuple": [...]}, {"list": [...]} or {"dict": [...], "keys": [...]}. A leaf is
// {"tensor": index of the port} or {"value": a constant}. A named tuple has "keys" too.
#pragma once

#include <string>
#include <vector>

#include "frontend/pt2/archive.h"

namespace dpuforge::frontend::pt2 {

// `signature` is the root module's entry in the export. `leaves` are in the flattened order.
[[nodiscard]] Json OutputTree(const Json& signature, const std::vector<Json>& leaves);

// A dict from the name of each argument of `forward` to its nesting.
[[nodiscard]] Json InputTree(const Json& signature, const std::vector<Json>& leaves);

// For each tensor of an output tree, the path to it: "output", "output_1" or "class.logits".
[[nodiscard]] std::vector<std::string> OutputNames(const Json& tree);

}  // namespace dpuforge::frontend::pt2
