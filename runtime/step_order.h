// The order of a frame's steps, and which of them run while the DPU works.
#pragma once

#include <span>
#include <vector>

#include "runtime/executor.h"

namespace dpuforge::runtime {

struct Turn {
  size_t step;
  bool beside = false;  // Whether it runs at the same time as the latest job before it.
};

// Jobs keep their order wherever the dependencies allow, and so do the other steps. A step that
// neither needs the next job nor is needed by it runs beside that job, unless all such steps
// together are too small to pay for waking a thread. Throws Error if the steps depend on each other
// in a circle.
[[nodiscard]] std::vector<Turn> OrderSteps(std::span<const Step> steps);

}  // namespace dpuforge::runtime
