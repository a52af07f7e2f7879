// Gives the heads of attention scores of one size.
//
// The scores of all heads have one position, and one head may reach ten times as far as the others.
// The queries and keys of the smaller ones are therefore enlarged, and the softmax takes that back.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::quantizer {

// By the product that gives the scores: what each head is divided by, above 0 and at most 1.
using HeadScales = std::map<std::string, std::vector<float>>;

// Whether the op is a product whose heads can be scaled.
[[nodiscard]] bool HasScalableHeads(const xir::Op& product);

// Throws Error for an entry that does not fit the graph.
void ScaleHeads(xir::Graph& graph, const HeadScales& scales);

// Whether that changes the values of the tensor.
[[nodiscard]] bool IsScaled(const xir::Op& tensor, const HeadScales& scales);

}  // namespace dpuforge::quantizer
