// The order in which a segment's stages make their rows.
#pragma once

#include <vector>

#include "compiler/schedule/segment.h"

namespace dpuforge::compiler {

struct Step {
  int stage;
  Range rows;
};

struct StoreUse {
  int laps = 0;       // The most that are live at once.
  int all_laps = 0;   // That the map fills.
  int handovers = 0;  // From one engine to another; each wants a spare lap to overlap them.
  Range steps = {};
};

struct Order {
  std::vector<Step> steps;
  std::vector<StoreUse> stores;
};

// Each band is made as late as possible, just before a reader needs it. That sends a wave of rows
// through the stages, and keeps the fewest on chip.
[[nodiscard]] Order OrderSteps(const Segment& segment, const dpu::Target& target);

}  // namespace dpuforge::compiler
