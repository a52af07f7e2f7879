// A quick estimate of a segment, by which the planner compares plans before any has instructions.
#pragma once

#include "compiler/schedule/order.h"
#include "compiler/schedule/tiling.h"

namespace dpuforge::compiler {

// In cycles, with a charge for each DDR byte. Both figures are for the same tiling.
struct Cost {
  double overlapped;  // If the rings have spare laps.
  double tight;       // If engines must wait for each other's words.
};

[[nodiscard]] Cost EstimateCost(const Segment& segment, const Order& order, const Tiling& tiling,
                                const Widths& widths, const dpu::Target& target);

}  // namespace dpuforge::compiler
