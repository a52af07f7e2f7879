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

// How much may saturate, in return for finer steps.
struct Saturation {
  int outliers = 0;  // In each channel, the samples with the largest values.
  // Of the peak of a large map's channel, which lies far out, the share that the range holds.
  double kept_share = 1;
};

// `plain` has the positions for gains of 1. The points in `crossings` get gains too, which the CPU
// applies.
[[nodiscard]] QuantInfo Equalize(const Model& model, std::span<const TensorStatistics> statistics,
                                 QuantInfo plain, Saturation saturation,
                                 const std::set<size_t>& crossings = {});

// Whether `Saturation::kept_share` has any effect.
[[nodiscard]] bool HasLargeMaps(std::span<const TensorStatistics> statistics);

// The points between CPU and DPU whose channels differ much in size.
[[nodiscard]] std::set<size_t> UnevenCrossings(const Int8Plan& plan,
                                               std::span<const TensorStatistics> statistics);

}  // namespace dpuforge::quantizer
