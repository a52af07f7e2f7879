// A curve as a mean of ramps, which is how the DPU computes the activations that it lacks.
//
// A ramp is `slope * x + offset`, rounded to a whole level and limited to the levels 0 to 127; a
// level is 1/128. Each further ramp is averaged with the mean of those before it, and rounded
// again, so three ramps count for 1/4, 1/4 and 1/2. Each channel has its own slopes and offsets.
#pragma once

#include <vector>

#include "xir/graph.h"

namespace dpuforge {

inline constexpr int kMaxRamps = 4;
inline constexpr int kLevelPosition = 7;

struct RampKind {
  bool gates = false;      // The mean multiplies x, as in SiLU.
  bool is_signed = false;  // The levels start at -128, as for tanh.

  [[nodiscard]] static RampKind Of(const xir::Op& op);
  [[nodiscard]] xir::Attrs ToAttrs() const { return {{"gates", gates}, {"signed", is_signed}}; }
  [[nodiscard]] int lowest_level() const { return is_signed ? INT8_MIN : 0; }
};

// Each list has all the channels of the first ramp, then those of the next.
struct Ramps {
  std::vector<float> slopes;
  std::vector<float> offsets;

  [[nodiscard]] static Ramps Of(const xir::Op& op);
  [[nodiscard]] xir::Attrs ToAttrs(RampKind kind) const;
  bool operator==(const Ramps&) const = default;
};

// How many ramps these numbers of slopes and offsets make. Throws Error if they do not fit.
int CountRamps(size_t slopes, size_t offsets, int channels);

}  // namespace dpuforge
