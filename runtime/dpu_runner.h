#pragma once

#include "runtime/executor.h"

namespace dpuforge::runtime {

// Runs one DPU subgraph on one backend. Every backend gives the same bytes.
class DpuRunner {
 public:
  DpuRunner() = default;
  DpuRunner(const DpuRunner&) = delete;
  DpuRunner& operator=(const DpuRunner&) = delete;
  virtual ~DpuRunner() = default;

  // The buffers are dense int8, in the order of the subgraph's ports.
  virtual void Run(Inputs inputs, Outputs outputs) = 0;
};

}  // namespace dpuforge::runtime
