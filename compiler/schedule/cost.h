// A quick estimate of a segment, by which the planner compares plans before any has instructions.
#pragma once

#include "compiler/schedule/order.h"
#include "compiler/schedule/tiling.h"

namespace dpuforge::compiler {

// In cycles, with a charge for each DDR byte. Both figures are for the same tiling.
struct Cost {
  double overlapped;  // If the rings have spare laps.
  double tight;       // If engines must wait for each other's words.
  // For each shared stage in turn, the planes that balance the engines best.
  std::vector<int> planes;
  // The cycles for which three of the engines are busy.
  double load;
  double conv;
  double misc;
  double bytes;  // To and from DDR.
};

[[nodiscard]] Cost EstimateCost(const Segment& segment, const Order& order, const Tiling& tiling,
                                const Widths& widths, const dpu::Target& target);

// CONV weights come in groups of blocks, each bank's with one LOAD: enough words to make that worth
// starting, and few enough for the first CONV not to wait long.
[[nodiscard]] int BlocksAtOnce(int kernel_words, bool load_is_busiest);

}  // namespace dpuforge::compiler
