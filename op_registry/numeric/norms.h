// LayerNorm and GroupNorm of a tensor whose channels have scales of their own.
//
// Each channel is multiplied by its scale, each group is normalised, and each channel then takes
// its gain and its offset. On int8 the scales are whole numbers, so the sums are exact in any
// order, and all that follows them is single IEEE operations: every processor gives the same bytes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "op_registry/op_def.h"

namespace dpuforge {

inline constexpr int kMaxNormChannels = 1 << 18;  // A pixel's sum of squares then fits 63 bits.

struct Norm {
  // What the elements of one group have subtracted, and are then multiplied by.
  struct Moments {
    double mean;
    double factor;
  };

  // All of a block's normalisation, as `slope * x + offset` for each channel.
  struct Lines {
    std::vector<float> slopes;
    std::vector<float> offsets;
  };

  int64_t blocks;  // Each is [pixels][channels], and is normalised on its own.
  int64_t pixels;
  int channels;
  int groups;
  bool is_layer_norm;  // Its blocks are single pixels, and it has no `num_groups`.
  double epsilon;
  std::vector<float> scales;
  std::vector<float> gains;
  std::vector<float> offsets;

  // Throws Error if the attributes do not fit the input.
  [[nodiscard]] static Norm Of(const xir::Op& op);

  // For the integers of tensors at these positions. Its scales are whole, and fit 16 bits.
  [[nodiscard]] Norm InSteps(int input_position, int output_position) const;

  [[nodiscard]] Moments MomentsOf(double sum, double squares) const {
    const int width = channels / groups;
    const auto count = static_cast<double>(pixels * width);
    const double mean = sum / count;
    const double variance = std::max(squares / count - mean * mean, 0.0) + epsilon;
    return {mean, variance > 0 ? 1 / std::sqrt(variance) : 0};
  }

  // From a block's sums of each channel and of its squares.
  [[nodiscard]] Lines LinesOf(std::span<const double> sums, std::span<const double> squares) const;
};

[[nodiscard]] inline bool IsScaledNorm(const xir::Op& op) {
  return op.type() == "scaled-layer-norm" || op.type() == "scaled-group-norm";
}

// The nearest scales that `InSteps` changes only by a power of two.
[[nodiscard]] std::vector<float> RoundedScales(std::vector<float> scales);

void Normalize(const Norm& norm, const float* in, float* out, ThreadPool& pool);
// `norm` is in steps. No result is below `lowest`.
void Normalize(const Norm& norm, const int8_t* in, int8_t lowest, int8_t* out, ThreadPool& pool);

}  // namespace dpuforge
