// A CONV takes the same time for one row as for a whole band. So the last few rows of a map, its
// tail, are cut into parts that fill the idle banks. MISC copies each part's inputs to a bank of
// their own, and the results back.
#pragma once

#include "compiler/schedule/plan.h"

namespace dpuforge::compiler {

// Gives tails to those stages that gain, as far as the banks have room at some `slack`. Their
// stores are added to the plan and to `widths`.
void SpreadTails(SegmentPlan& plan, Widths& widths, Slack slack, const dpu::Target& target);

// The stage that computes another's tail, for so many of its columns. Part p of row i is its row
// `p * rows + i`.
[[nodiscard]] Stage TailStage(const Stage& stage, int columns);

}  // namespace dpuforge::compiler
