#include "quantizer/moments.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "op_registry/gemm.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kFractionBits = 48;
constexpr double kLargest = 1e14;  // Leaves room for a billion samples.
constexpr double kMaxCorrelation = 0.99;

// The few pairs that straddle the end of a row or pixel are counted too; they hardly matter.
double MeanProduct(const float* values, int64_t count, int64_t step) {
  return Dot(values, values + step, count - step) / static_cast<double>(count - step);
}

}  // namespace

Moments::Moments(const xir::Shape& shape, bool is_map)
    : pixels_(xir::ElementCount(shape) / shape.back()),
      means_(static_cast<uint32_t>(shape.back())) {
  const int64_t channels = shape.back();
  steps_ = {is_map && shape[1] > 1 ? shape[2] * channels : 0, is_map && shape[2] > 1 ? channels : 0,
            channels > 1 ? 1 : 0};
}

Moments::Total Moments::ToTotal(double value) {
  return static_cast<Total>(
      std::ldexp(std::isnan(value) ? 0 : std::clamp(value, -kLargest, kLargest), kFractionBits));
}

void Moments::Add(const float* tensor) {
  const int64_t channels = std::ssize(means_);
  std::vector<double> sums(channels);
  for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
    for (int64_t c = 0; c < channels; ++c) sums[c] += tensor[pixel * channels + c];
  }
  for (int64_t c = 0; c < channels; ++c)
    means_[c] += ToTotal(sums[c] / static_cast<double>(pixels_));
  squares_ += ToTotal(MeanProduct(tensor, pixels_ * channels, 0));
  for (size_t axis = 0; axis < steps_.size(); ++axis) {
    if (steps_[axis] > 0)
      products_[axis] += ToTotal(MeanProduct(tensor, pixels_ * channels, steps_[axis]));
  }
  ++samples_;
}

void Moments::Merge(const Moments& other) {
  std::ranges::transform(means_, other.means_, means_.begin(), std::plus<>());
  std::ranges::transform(products_, other.products_, products_.begin(), std::plus<>());
  squares_ += other.squares_;
  samples_ += other.samples_;
}

InputStatistics Moments::Finish() const {
  const auto mean = [&](Total total) {
    return std::ldexp(static_cast<double>(total), -kFractionBits) / static_cast<double>(samples_);
  };
  const size_t channels = means_.size();
  // What the channels' means alone contribute to the mean product of values `step` apart.
  const auto steady = [&](int64_t step) {
    double sum = 0;
    for (size_t c = 0; c < channels; ++c)
      sum += mean(means_[c]) * mean(means_[(c + step) % channels]);
    return sum / static_cast<double>(channels);
  };
  // Few values say little, so their evidence is discounted.
  const auto seen = static_cast<double>(samples_ * pixels_);
  const double trust = seen / (seen + 1);
  InputStatistics statistics;
  for (const Total total : means_)
    statistics.means.push_back(static_cast<float>(trust * mean(total)));
  const double variance = std::max(0.0, mean(squares_) - steady(0));
  statistics.variance = static_cast<float>(variance + (1 - trust) * mean(squares_));
  for (size_t axis = 0; axis < steps_.size(); ++axis) {
    if (steps_[axis] == 0 || variance <= 1e-4 * mean(squares_)) continue;
    const double correlation = trust * (mean(products_[axis]) - steady(steps_[axis])) / variance;
    statistics.correlations[axis] =
        static_cast<float>(std::clamp(correlation, -kMaxCorrelation, kMaxCorrelation));
  }
  return statistics;
}

}  // namespace dpuforge::quantizer
