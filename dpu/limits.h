// Limits of the hardware that the widths of the instruction fields do not show.
#pragma once

#include <cstdint>

#include "base/math.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

inline constexpr int kMaxConvKernel = 16;
inline constexpr int kMaxConvStride = 8;
inline constexpr int kMaxAluKernel = 256;
inline constexpr int kMaxLeadingPad = 15;   // Top and left.
inline constexpr int kMaxPixelWords = 256;  // `channel_group`.
inline constexpr int kMaxShiftBias = 20;
inline constexpr int kMaxShiftCut = 63;
inline constexpr int kMaxElewShift = 15;  // On reading, and either way on writing.
inline constexpr int kMaxPoolLeftShift = 7;
inline constexpr int64_t kMaxRegionBytes = int64_t{1} << 29;

// AMD's quantizer keeps `shift_cut` and the bias's distance from the sum within this.
inline constexpr int kMaxConvShift = 16;

// An input window may go round its group of banks four times. AMD's compiler has not been seen to
// use the fourth lap in a CONV, so ours does not.
inline constexpr int kMaxLaps = 4;
inline constexpr int kSafeConvLaps = 3;

// The most signals that are ahead of their waits in the AMD programs that we test with. The width
// of the hardware's counters is not published.
inline constexpr int kMaxTokenLead = 28;

// With one output row the vertical stride only says how many input rows share a bank. This is the
// least such number that keeps a kernel within `laps`.
inline int DensestRowPacking(int kernel_h, int laps, const Target& target) {
  return CeilDiv(kernel_h, laps * target.group_banks);
}

}  // namespace dpuforge::dpu
