// Cross-layer equalization: gives each channel a gain, so that it fills its tensor's range.
//
// That is as good as a float scale for each channel, and the layers with weights on either side
// make up for it. The gains minimise an estimate of the outputs' error from rounding activations,
// weights and biases, so they also take up the slack that a power of two leaves.
#pragma once

#include <set>
#include <span>

#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// `plain` has the positions for gains of 1. In each channel, the `outliers` samples with the
// largest values may saturate. The points in `crossings` get gains too, which the CPU applies.
[[nodiscard]] QuantInfo Equalize(const Model& model, std::span<const TensorStatistics> statistics,
                                 QuantInfo plain, int outliers,
                                 const std::set<size_t>& crossings = {});

// The points between CPU and DPU whose channels differ much in size.
[[nodiscard]] std::set<size_t> UnevenCrossings(const Int8Plan& plan,
                                               std::span<const TensorStatistics> statistics);

}  // namespace dpuforge::quantizer
