// Where the time of a run goes.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace dpuforge::runtime {

using Clock = std::chrono::steady_clock;

inline double Milliseconds(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

// A subgraph, or the conversion of the inputs or of the outputs.
struct Stage {
  std::string name;
  bool on_dpu = false;
};

// The time for which a hardware core was taken.
struct JobReport {
  int core = 0;
  Clock::time_point begin;
  Clock::time_point end;
  uint64_t cycles = 0;  // From the core's own counter.
};

// One stretch of one frame's work. A DPU stage includes its cache syncs and its wait for a core.
struct Span {
  int stage;
  int lane;
  Clock::time_point begin;
  Clock::time_point end;
  std::optional<JobReport> job;
  bool overlaps = false;  // Of a DPU stage during which the lane's CPU stages go on.
};

using Tracer = std::function<void(const Span&)>;

}  // namespace dpuforge::runtime
