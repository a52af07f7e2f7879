// Stretches the hard sigmoids of squeeze-and-excitation blocks over all their levels.
//
// A trained gate often stays below a tenth. Each channel is therefore made to reach 1 at the end of
// its range, and the layers that read the product make up for that.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::quantizer {

// By the hard sigmoid: the value, above 0 and at most 1, at which each channel saturates.
using GateRanges = std::map<std::string, std::vector<float>>;

// Whether the op is a hard sigmoid that can be stretched.
[[nodiscard]] bool IsStretchable(const xir::Op& gate);

// Throws Error for an entry that does not fit the graph.
void StretchGates(xir::Graph& graph, const GateRanges& ranges);

// Whether that changes the values of the tensor.
[[nodiscard]] bool IsStretched(const xir::Op& tensor, const GateRanges& ranges);

}  // namespace dpuforge::quantizer
