#pragma once

#include <optional>
#include <vector>

#include "runtime/executor.h"
#include "runtime/timeline.h"

namespace dpuforge::runtime {

// Runs one DPU subgraph on one backend, one frame at a time. Every backend gives the same bytes.
class DpuRunner {
 public:
  DpuRunner() = default;
  DpuRunner(const DpuRunner&) = delete;
  DpuRunner& operator=(const DpuRunner&) = delete;
  virtual ~DpuRunner() = default;

  // The buffers are dense int8, in the order of the subgraph's ports.
  virtual void Run(Inputs inputs, Outputs outputs) = 0;

  [[nodiscard]] virtual Homes homes() const { return {}; }

  // Of the latest run, if that was on hardware.
  [[nodiscard]] virtual std::optional<JobReport> last_job() const { return std::nullopt; }
};

}  // namespace dpuforge::runtime
