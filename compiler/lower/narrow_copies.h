// A LOAD or SAVE of pixels with gaps pays a burst for each, which is most of its time if they have
// few channels. That is the case where slices of a picture are stacked, as in YOLO's first layer.
#pragma once

#include <vector>

#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

// Replaces each run of copies from one map into neighbouring channels with one convolution, which
// reads whole rows and picks the same bytes.
[[nodiscard]] std::vector<Layer> JoinNarrowCopies(std::vector<Layer> layers, Storage& storage,
                                                  const dpu::Target& target);

}  // namespace dpuforge::compiler
