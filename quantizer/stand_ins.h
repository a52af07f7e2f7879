// Made-up inputs, for a model that brings its scales but no data.
#pragma once

#include <vector>

#include "op_registry/numeric/array.h"
#include "xir/graph.h"

namespace dpuforge::quantizer {

// One sample in the user's layout, which spans the ranges that the model gives its inputs. The same
// `seed` gives the same one. Throws Error if an input has no such range.
[[nodiscard]] std::vector<Array> MakeStandIn(const xir::Graph& float_graph, int seed);

}  // namespace dpuforge::quantizer
