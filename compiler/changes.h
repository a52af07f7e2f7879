// The changes to a model that would shorten its frame most. Each needs some retraining.
#pragma once

#include <string>
#include <vector>

#include "compiler/estimate/frame.h"

namespace dpuforge::compiler {

struct Change {
  std::string change;
  double gain_ms;  // Estimated, for this change alone.
};

// The op after which a kernel is named. A conversion belongs to its neighbour if that computes, and
// otherwise to none.
[[nodiscard]] const xir::Op* OwnerOf(const TimedStep& step);

// Up to three, by falling gain. The arguments are those of `EstimateFrame`, and its result.
[[nodiscard]] std::vector<Change> BestChanges(const xir::Graph& graph,
                                              const std::vector<SubgraphProfile>& profiles,
                                              const FrameSettings& settings,
                                              const FrameEstimate& frame);

}  // namespace dpuforge::compiler
