// An estimate of what noise in each channel costs at the outputs.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "quantizer/prepare/plan.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// Rounding activations adds white noise, which an average removes. The errors of weights and biases
// are as smooth as the input, so they survive it.
enum class Noise : uint8_t { kWhite, kSmooth };

// By point and channel: the outputs' squared error, as a share of their variance, if noise of
// variance 1 is added just before the point is rounded. A ReLU that is off lets none through.
// What the CPU makes of a channel is unknown: those of the `crossings` are taken to count alike,
// and those of other points by their size.
using Sensitivities = std::vector<std::vector<double>>;
[[nodiscard]] Sensitivities EstimateSensitivities(const Int8Plan& plan,
                                                  std::span<const TensorStatistics> statistics,
                                                  Noise noise, const std::set<size_t>& crossings);

}  // namespace dpuforge::quantizer
