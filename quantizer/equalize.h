// Cross-layer equalization: gives each channel a gain, so that it fills its tensor's range.
//
// That is as good as a float scale for each channel, and the layers with weights on either side
// make up for it. The gains minimise an estimate of the outputs' error from rounding activations,
// weights and biases, so they also take up the slack that a power of two leaves.
#pragma once

#include <span>

#include "quantizer/model.h"
#include "quantizer/quant_info.h"
#include "quantizer/tensor_statistics.h"

namespace dpuforge::quantizer {

// `plain` has the positions for gains of 1. In each channel, the `outliers` samples with the
// largest values may saturate.
[[nodiscard]] QuantInfo Equalize(const Model& model, std::span<const TensorStatistics> statistics,
                                 QuantInfo plain, int outliers);

}  // namespace dpuforge::quantizer
