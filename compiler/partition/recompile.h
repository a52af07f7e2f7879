// Takes a compiled model, ours or AMD's, back to where compilation can start again.
#pragma once

#include <string>
#include <vector>

#include "compiler/partition/partition.h"
#include "dpu/target.h"

namespace dpuforge::compiler {

struct KeptPart {
  std::string name;  // Of its subgraph.
  Part part;
};

// The DPU subgraphs of a compiled graph, with their constants recovered. Their ops are those that
// the runtime computes, so any target gives the same results.
[[nodiscard]] std::vector<KeptPart> RecoverParts(xir::Graph& graph);

// False if the target is built without something that one of the parts uses.
[[nodiscard]] bool CanKeep(const std::vector<KeptPart>& parts, const dpu::Target& target);

// Removes the crossings and the subgraph tree, so that the graph can be partitioned anew.
void Dissolve(xir::Graph& graph);

}  // namespace dpuforge::compiler
