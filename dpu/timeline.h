// When each instruction starts and ends, by the cycle model.
#pragma once

#include <array>
#include <deque>

#include "dpu/instruction.h"

namespace dpuforge::dpu {

// Follows the fetch unit and the four engines through a program.
class Timeline {
 public:
  struct Interval {
    double start;
    double end;
  };

  // Takes the instructions in order. Throws Error if a wait has no earlier signal.
  Interval Run(const Program& program, size_t index, double busy_cycles);

 private:
  struct EngineState {
    double idle = 0;
    std::deque<double> starts;                            // Of its latest instructions.
    std::array<std::deque<double>, kEngineCount> tokens;  // When they arrive, by sender.
  };

  double fetched_ = 0;
  std::array<EngineState, kEngineCount> engines_;
};

}  // namespace dpuforge::dpu
