// Estimated cycles of single instructions. The constants are fitted to times of whole programs
// that were measured on boards; no single instruction has been timed.
#pragma once

#include <algorithm>

#include "dpu/target.h"

namespace dpuforge::dpu {

inline constexpr double kTransferOverhead = 15;
inline constexpr double kDdrBytesPerCycle = 16;
inline constexpr double kBurstCycles = 1.2;
inline constexpr double kComputeOverhead = 46;
inline constexpr double kMinAluTaps = 5.4;

// Of a LOAD or SAVE. Pixels that are not contiguous in DDR cost a burst each.
inline double TransferCycles(int length, int channels, bool contiguous, const Target& target) {
  const double ddr =
      1.0 * length * channels / kDdrBytesPerCycle + kBurstCycles * (contiguous ? 1 : length);
  return kTransferOverhead + std::max(1.0 * length * target.Words(channels), ddr);
}

// The number of rows costs nothing. An ELEW's operands count as its taps.
inline double ComputeCycles(int length, int words, double taps) {
  return kComputeOverhead + taps * length * words;
}

}  // namespace dpuforge::dpu
