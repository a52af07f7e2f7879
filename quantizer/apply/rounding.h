// Rounds a layer's parameters so that its outputs change little.
//
// Two things make that better than rounding each to the nearest. Neighbouring inputs are alike, so
// the error of one weight is largely undone by moving its neighbours the other way. And inputs have
// means, so the weights can take back the shift in an output's mean that their own errors, and the
// coarse int8 bias, would cause.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/prepare/weights.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// What is added to each channel's bias: `offset`, and what sets copies of a channel apart.
[[nodiscard]] std::vector<double> BiasOffsets(const Int8Plan& plan, const Int8Layer& layer,
                                              const QuantInfo& info, double offset);

// The layer's parameters on the grids of their positions, with the `BiasOffsets`.
// Throws Error if what `info` has for the layer is of another size.
[[nodiscard]] Parameters RoundParameters(const Model& model, const Int8Layer& layer,
                                         const QuantInfo& info, double offset);

// For the layers whose weights may be rounded otherwise than to the nearest.
void AddInputStatistics(const Model& model, std::span<const TensorStatistics> statistics,
                        QuantInfo& info);

// The DPU rounds ties up, and a sum that drops one or two bits meets them all the time. Returns the
// offsets that cancel this drift, for layers whose results only such a sum reads.
[[nodiscard]] std::map<const Int8Layer*, double> TieOffsets(const Int8Plan& plan,
                                                            const QuantInfo& info);

}  // namespace dpuforge::quantizer
