// Rounds a layer's parameters so that its outputs change little.
//
// Two things make that better than rounding each to the nearest. Neighbouring inputs are alike, so
// the error of one weight is largely undone by moving its neighbours the other way. And inputs have
// means, so the weights can take back the shift in an output's mean that their own errors, and the
// coarse int8 bias, would cause.
#pragma once

#include <map>
#include <vector>

#include "quantizer/plan.h"
#include "quantizer/quant_info.h"

namespace dpuforge::quantizer {

// Weights, then the bias if there is one, each on the grid of its position. `offset` is added to
// the bias first. Throws Error if the layer's statistics have another number of channels.
[[nodiscard]] std::vector<std::vector<float>> RoundParameters(const Layer& layer,
                                                              const QuantInfo& info, double offset);

// The DPU rounds ties up, and a sum that drops one or two bits meets them all the time. Returns the
// offsets that cancel this drift, for layers whose results only such a sum reads.
[[nodiscard]] std::map<const Layer*, double> TieOffsets(const Plan& plan, const QuantInfo& info);

}  // namespace dpuforge::quantizer
