// Fits ramps to a curve, for each channel where its values lie.
#pragma once

#include <span>
#include <vector>

#include "op_registry/int8/int8_def.h"
#include "quantizer/statistics/profile.h"

namespace dpuforge::quantizer {

struct RampFit {
  Ramps ramps;
  std::vector<double> errors;  // Of each channel: the mean square, in the float model's units.
};

// `count` ramps for the op, whose input has these `gains` and is at `position`. A channel of which
// the profile knows little gets the ramps that suit its whole range.
[[nodiscard]] RampFit FitRamps(const xir::Op& op, int count, const Profile& profile,
                               std::span<const float> gains, int position);

// The nearest that the DPU can apply to an input at `position`. It changes no fit for that
// position.
[[nodiscard]] Ramps LegalRamps(Ramps ramps, int position);

// For each channel of the op's input, how much of the power of small noise reaches the result.
[[nodiscard]] std::vector<double> MeanSquareSlopes(const xir::Op& op, const Profile& profile,
                                                   int channels);

}  // namespace dpuforge::quantizer
