// How the nodes of an exported graph depend on each other, and where it can be cut.
#pragma once

#include "frontend/cut.h"
#include "frontend/pt2/archive.h"

namespace dpuforge::frontend::pt2 {

// The tensors and symbolic numbers in an argument, or in a list of them.
[[nodiscard]] Names NamesIn(const Json& argument);

[[nodiscard]] std::vector<Links> LinksOf(const Json& graph);

struct Cut {
  Names tensors;  // As the graph calls them,
  Names titles;   // and as the user does.
  std::vector<bool> needed;
};

// A name is that of a tensor, or of a module, which stands for the tensors that leave it.
[[nodiscard]] Cut CutAt(const Json& graph, const Names& names);

}  // namespace dpuforge::frontend::pt2
