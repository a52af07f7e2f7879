// Imports the nodes of an exported graph, in order.
#pragma once

#include "frontend/pt2/links.h"
#include "frontend/pt2/scope.h"

namespace dpuforge::frontend::pt2 {

// `scope` holds the graph's inputs, and afterwards its results. Errors name the user's module and
// source line.
//
// With a `cut`, only the nodes that it needs are imported. Its tensors are returned as they were
// made, before any later write.
Values ImportNodes(const Json& graph, Builder& builder, Scope& scope, const Cut* cut = nullptr);

}  // namespace dpuforge::frontend::pt2
