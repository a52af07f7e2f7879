// A CONV makes a whole word of channels at a time, however few a layer has. Small layers that read
// the same map, as a detector's heads do, can fill one word together.
#pragma once

#include <vector>

#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

// Joins those that have the same window and the same shifts, where that saves CONV more than it
// costs to part their results again.
[[nodiscard]] std::vector<Layer> JoinSiblings(std::vector<Layer> layers, Storage& storage,
                                              const dpu::Target& target);

}  // namespace dpuforge::compiler
