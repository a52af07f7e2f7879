// Imports the nodes of an exported graph, in order.
#pragma once

#include "frontend/pt2/scope.h"

namespace dpuforge::frontend::pt2 {

// `scope` holds the graph's inputs, and afterwards its results. Errors name the user's module and
// source line.
void ImportNodes(const Json& graph, Builder& builder, Scope& scope);

}  // namespace dpuforge::frontend::pt2
