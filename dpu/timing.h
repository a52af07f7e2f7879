// A cycle model of the DPU with a Kria board's memory. The constants are fitted to times of whole
// programs that were measured on boards; no single instruction has been timed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "dpu/operation.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

inline constexpr double kUsualMegahertz = 300;
inline constexpr double kTransferOverhead = 15;
inline constexpr double kDdrBytesPerCycle = 16;
inline constexpr double kBurstCycles = 1.2;
inline constexpr double kComputeOverhead = 46;
inline constexpr double kMinAluTaps = 5.4;
inline constexpr int kQueueDepth = 64;  // Fetched instructions that can wait for one engine.

// Of a LOAD or SAVE. Pixels that are not contiguous in DDR cost a burst each.
inline double TransferCycles(double length, int channels, bool contiguous, const Target& target) {
  const double ddr =
      length * channels / kDdrBytesPerCycle + kBurstCycles * (contiguous ? 1 : length);
  return kTransferOverhead + std::max(length * target.Words(channels), ddr);
}

// The number of rows costs nothing. An ELEW's operands count as its taps.
inline double ComputeCycles(double length, int words, double taps) {
  return kComputeOverhead + taps * length * words;
}

// How long an operation keeps its engine busy.
[[nodiscard]] double BusyCycles(const Operation& operation, const Target& target);

// Pixels times channels of a LOAD or SAVE, and otherwise 0.
[[nodiscard]] int64_t DdrBytes(const Operation& operation);

// What a program, or a part of one, is estimated to take.
struct Usage {
  double cycles = 0;
  std::array<double, kEngineCount> busy_cycles = {};
  int64_t loaded_bytes = 0;
  int64_t saved_bytes = 0;

  [[nodiscard]] int64_t ddr_bytes() const { return loaded_bytes + saved_bytes; }
  Usage& operator+=(const Usage& other);
};

// One entry for each instruction. Its `cycles` are those by which it ends later than all before it,
// so the entries add up to the whole. Throws Error if a wait has no earlier signal.
[[nodiscard]] std::vector<Usage> EstimateInstructions(const Program& program, const Target& target);

[[nodiscard]] Usage Estimate(const Program& program, const Target& target);

}  // namespace dpuforge::dpu
