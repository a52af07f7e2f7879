// The ends of another quantizer's grid also limit the values, and training may have come to rely on
// that. Our grids end elsewhere, so a ReLU6 between two depthwise layers does the limiting.
#pragma once

#include <set>
#include <string>

#include "xir/graph.h"

namespace dpuforge::quantizer {

// The tensors that are limited so.
using Saturations = std::set<std::string>;

// Throws Error for an entry that does not fit the graph.
void Saturate(xir::Graph& graph, const Saturations& tensors);

}  // namespace dpuforge::quantizer
