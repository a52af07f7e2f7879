// What more accuracy may cost on the DPU.
#pragma once

#include <span>
#include <vector>

#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// Roughly, on a B4096. The input and the result may have several copies of each channel.
[[nodiscard]] double MillisecondsOf(const Int8Layer& layer, int input_copies = 1, int copies = 1);
[[nodiscard]] double MillisecondsOf(const Int8Plan& plan);
inline constexpr double kMillisecondsPerRamp = 1.5e-7;  // On one value.

// A model gets more work only if a result is worse than this, and this many samples show it.
inline constexpr double kPoorDb = 20;
inline constexpr int kSamplesForMore = 16;

// Whether the model is one that gets more work unasked. Such have the least to spare in int8, and
// the work takes little time.
[[nodiscard]] bool IsSmall(const Model& model);

// By point: the estimated error at the outputs from its rounding.
[[nodiscard]] std::vector<double> RoundingErrors(const Int8Plan& plan,
                                                 std::span<const TensorStatistics> statistics,
                                                 const QuantInfo& info);

}  // namespace dpuforge::quantizer
