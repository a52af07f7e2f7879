// Parts of a graph as models of their own.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "op_registry/numeric/array.h"

namespace dpuforge::quantizer {

using Ops = std::vector<const xir::Op*>;

[[nodiscard]] Ops InputsOf(const xir::Graph& graph);
[[nodiscard]] Ops OutputsOf(const xir::Graph& graph);

// What `outputs` need, themselves included and producers first. It ends at ops that are `known`.
struct Cone {
  Cone(const Ops& outputs, FunctionRef<bool(const xir::Op&)> known);
  Ops inputs;
  Ops ops;
};

// A graph that computes `outputs` from `inputs`. It takes and gives the tensors in their own
// layout. An input that is a `fix` op stays on its grid.
[[nodiscard]] xir::Graph Excerpt(const Ops& inputs, const Ops& outputs);

}  // namespace dpuforge::quantizer
