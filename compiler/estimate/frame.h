// The time of a whole frame on a board: what the runtime would do, at the board's costs.
#pragma once

#include <array>
#include <vector>

#include "compiler/estimate/profile.h"
#include "runtime/board_costs.h"
#include "runtime/frame_steps.h"

namespace dpuforge::compiler {

struct FrameSettings {
  runtime::BoardCosts costs = {};
  std::array<int, 2> camera = {1280, 720};  // The pictures' width and height.
};

struct TimedStep : runtime::FrameStep {
  double ms = 0;           // Of a job, only its cycles.
  double crossing_ms = 0;  // The rest of a job: its start and end, and its copies and syncs.
  double exposed_ms = 0;   // What is left of `ms` where a job hides some.
};

struct FrameEstimate {
  double frame_ms = 0;      // With one thread, and no other frame in flight.
  double fps = 0;           // With as many in flight as the runner has by default.
  bool dpu_limits = false;  // Whether the DPU is what limits that.
  std::array<double, runtime::kFrameParts> part_ms = {};
  double overlap_ms = 0;  // By which the parts add up to more than the frame.
  bool from_picture = false;
  bool to_answers = false;
  std::vector<TimedStep> steps = {};  // They point into the graph.
};

// `profiles` are those of the compiled `graph`. Throws Error if what the model records is damaged.
[[nodiscard]] FrameEstimate EstimateFrame(const xir::Graph& graph,
                                          const std::vector<SubgraphProfile>& profiles,
                                          const FrameSettings& settings);

}  // namespace dpuforge::compiler
