#pragma once

#include <cstddef>
#include <vector>

namespace dpuforge {

// An order of the nodes in which each comes after those that it `needs`; otherwise lower numbers
// come first. Throws Error if they form a circle.
[[nodiscard]] std::vector<size_t> TopologicalOrder(const std::vector<std::vector<size_t>>& needs);

}  // namespace dpuforge
