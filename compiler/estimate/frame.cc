#include "compiler/estimate/frame.h"

#include <algorithm>
#include <numeric>

#include "runtime/lease_queue.h"

namespace dpuforge::compiler {
namespace {

using runtime::FramePart;

TimedStep Timed(runtime::FrameStep counted, const std::vector<SubgraphProfile>& profiles,
                const runtime::BoardCosts& costs) {
  TimedStep step = {std::move(counted)};
  if (step.part == FramePart::kDpu) {
    step.ms = costs.DpuMilliseconds(profiles.at(step.subgraph).usage.cycles);
    step.crossing_ms = costs.job_ms + costs.SendMilliseconds(step.copied_bytes, false) +
                       costs.SendMilliseconds(step.placed_bytes, true) +
                       costs.ReceiveMilliseconds(step.output_bytes);
  } else {
    step.ms = costs.Milliseconds(step.work);
  }
  step.exposed_ms = step.ms;
  return step;
}

// A job and the steps beside it end with the later of the two. Returns the time that this saves.
double Overlap(std::vector<TimedStep>& steps) {
  double saved = 0;
  for (auto job = steps.begin(); job != steps.end();) {
    const auto end =
        std::find_if(job + 1, steps.end(), [](const TimedStep& s) { return !s.beside; });
    const std::span beside(job + 1, end);
    double cpu_ms = 0;
    for (const TimedStep& step : beside) cpu_ms += step.ms;
    const double hidden = std::min(cpu_ms, job->ms + job->crossing_ms);
    for (TimedStep& step : beside) step.exposed_ms -= hidden * step.ms / cpu_ms;
    job->exposed_ms -= std::min(hidden, job->ms);
    saved += hidden;
    job = end;
  }
  return saved;
}

}  // namespace

FrameEstimate EstimateFrame(const xir::Graph& graph, const std::vector<SubgraphProfile>& profiles,
                            const FrameSettings& settings) {
  const runtime::BoardCosts& costs = settings.costs;
  runtime::FrameSteps counted = runtime::ListFrameSteps(graph, settings.camera);
  FrameEstimate frame = {.from_picture = counted.from_picture, .to_answers = counted.to_answers};
  double dpu_ms = 0;  // A core is taken until its job's end is heard of.
  for (runtime::FrameStep& own : counted.steps) {
    const TimedStep& step = frame.steps.emplace_back(Timed(std::move(own), profiles, costs));
    frame.part_ms[static_cast<size_t>(step.part)] += step.ms;
    frame.part_ms[static_cast<size_t>(FramePart::kCrossings)] += step.crossing_ms;
    if (step.part == FramePart::kDpu) dpu_ms += step.ms + costs.job_ms;
  }
  const double all_ms = std::accumulate(frame.part_ms.begin(), frame.part_ms.end(), 0.0);
  frame.overlap_ms = Overlap(frame.steps);
  frame.frame_ms = all_ms - frame.overlap_ms;

  const int in_flight = runtime::UsualFrames(costs.processors, costs.dpu_cores);
  const double dpu_period = dpu_ms / costs.dpu_cores;
  const double period =
      std::max({dpu_period, (all_ms - dpu_ms) / costs.processors, frame.frame_ms / in_flight});
  frame.fps = period > 0 ? 1000 / period : 0;
  frame.dpu_limits = period == dpu_period;
  return frame;
}

}  // namespace dpuforge::compiler
