#include "quantizer/statistics/tensor_statistics.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "base/vectorised.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kFractionBits = 56;
constexpr double kLargest = 0x1p44;  // Leaves room for a hundred million samples.
constexpr double kMaxCorrelation = 0.99;
constexpr float kAveragingShare = 0.01F;  // As in PyTorch's observers.
// The histogram and the correlations see about this many values of a sample.
constexpr int64_t kSubsample = 1 << 14;
constexpr int64_t kRunFloats = 256;  // Several pixels count as one, if the channels are few.
constexpr int64_t kRunsInFloat = 256;

// The sums are of distances from `pivots`, so that a large mean costs no precision.
struct Sums {
  explicit Sums(int64_t width)
      : sums(width), squares(width), not_zero(width), low(width), high(width) {}
  std::vector<float> sums, squares, not_zero, low, high;
};

DPUFORGE_VECTORISED void AddRun(const float* __restrict values, const float* __restrict pivots,
                                int64_t count, float* __restrict sums, float* __restrict squares,
                                float* __restrict not_zero, float* __restrict low,
                                float* __restrict high) {
  for (int64_t i = 0; i < count; ++i) {
    const float x = values[i];
    sums[i] += x - pivots[i];
    squares[i] += (x - pivots[i]) * (x - pivots[i]);
    not_zero[i] += x != 0 ? 1.0F : 0.0F;
    low[i] = x < low[i] ? x : low[i];
    high[i] = x > high[i] ? x : high[i];
  }
}

DPUFORGE_VECTORISED void AddProducts(const float* __restrict a, const float* __restrict a_means,
                                     const float* __restrict b, const float* __restrict b_means,
                                     int64_t count, float* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += (a[i] - a_means[i]) * (b[i] - b_means[i]);
}

}  // namespace

TensorStatistics::TensorStatistics(const xir::Shape& shape, bool keeps_extremes, bool keeps_profile)
    : keeps_extremes_(keeps_extremes),
      keeps_profile_(keeps_profile),
      pixels_(xir::ElementCount(shape) / shape.back()),
      channels_(static_cast<uint32_t>(shape.back())) {
  const int64_t channels = shape.back();
  const bool is_map = shape.size() == 4;
  steps_ = {is_map && shape[1] > 1 ? shape[2] * channels : 0, is_map && shape[2] > 1 ? channels : 0,
            channels > 1 ? 1 : 0};
}

TensorStatistics::Total TensorStatistics::ToTotal(double value) {
  constexpr auto kScale = static_cast<double>(int64_t{1} << kFractionBits);
  return static_cast<Total>((std::isnan(value) ? 0 : std::clamp(value, -kLargest, kLargest)) *
                            kScale);
}

double TensorStatistics::MeanOf(Total total) const {
  return std::ldexp(static_cast<double>(total), -kFractionBits) / static_cast<double>(samples_);
}

void TensorStatistics::Channel::AddPeak(float peak) {
  for (float& held : peaks) {
    if (peak > held) std::swap(peak, held);
  }
}

bool TensorStatistics::Add(const float* tensor) {
  const int64_t channels = std::ssize(channels_);
  const int64_t count = pixels_ * channels;
  const int64_t width = std::min(RoundUp(kRunFloats, channels), count);
  std::vector<float> pivots(width);
  for (int64_t first = 0; first < width; first += channels)
    std::copy_n(tensor, channels, &pivots[first]);
  std::vector<std::array<double, 2>> totals(channels);
  Sums run(width);
  for (int64_t first = 0; first < count; first += width * kRunsInFloat) {
    for (int64_t at = first; at < std::min(count, first + width * kRunsInFloat); at += width) {
      AddRun(tensor + at, pivots.data(), std::min(width, count - at), run.sums.data(),
             run.squares.data(), run.not_zero.data(), run.low.data(), run.high.data());
    }
    for (int64_t i = 0, c = 0; i < width; ++i, c = c + 1 < channels ? c + 1 : 0) {
      totals[c][0] += std::exchange(run.sums[i], 0);
      totals[c][1] += std::exchange(run.squares[i], 0);
      channels_[c].not_zero += static_cast<int64_t>(std::exchange(run.not_zero[i], 0));
      run.low[c] = std::min(run.low[c], run.low[i]);
      run.high[c] = std::max(run.high[c], run.high[i]);
    }
  }
  std::vector<float> means(channels);
  for (int64_t c = 0; c < channels; ++c) {
    if (std::isnan(totals[c][0]) || std::isinf(run.low[c]) || std::isinf(run.high[c])) return false;
    const double shift = totals[c][0] / static_cast<double>(pixels_);
    const double mean = pivots[c] + shift;
    Channel& channel = channels_[c];
    channel.sum += ToTotal(mean);
    channel.squares +=
        ToTotal(totals[c][1] / static_cast<double>(pixels_) - shift * shift + mean * mean);
    channel.AddPeak(std::max(-run.low[c], run.high[c]));
    means[c] = static_cast<float>(mean);
  }
  const std::array<float, 2> ends = {std::ranges::min(run.low), std::ranges::max(run.high)};
  for (size_t end = 0; keeps_extremes_ && end < ends.size(); ++end) {
    extremes_[end].Cover(ends[end], ends[end]);
    extremes_[end].Add({&ends[end], 1}, 1);
  }
  histogram_.Cover(ends[0], ends[1]);
  moving_average_ = {histogram_.min(), histogram_.max()};
  AddSubsample(tensor, means);
  ++samples_;
  return true;
}

// The few pairs that straddle the end of a row are counted too; they hardly matter.
void TensorStatistics::AddSubsample(const float* tensor, const std::vector<float>& means) {
  const int64_t channels = std::ssize(channels_);
  const int64_t count = pixels_ * channels;
  const int64_t taken = std::min(pixels_, std::max<int64_t>(kSubsample / channels, 64));
  const int64_t stride = pixels_ / taken | 1;  // Odd, so that it keeps to no column.
  std::vector<float> sums(products_.size() * channels);
  int64_t seen = 0;
  for (int64_t at = 0; at < count; at += stride * channels, ++seen) {
    const float* pixel = tensor + at;
    histogram_.Add({pixel, static_cast<size_t>(channels)}, static_cast<int>(stride));
    if (keeps_profile_) profile_.Add(pixel, channels);
    for (size_t axis = 0; axis < products_.size(); ++axis) {
      const int64_t step = axis < steps_.size() ? steps_[axis] : 0;
      const int64_t across = axis == 2 ? step : 0;
      if (at + step - across >= count || (step == 0 && axis < steps_.size())) continue;
      AddProducts(pixel, means.data(), pixel + step, &means[across], channels - across,
                  &sums[axis * channels]);
    }
  }
  for (size_t axis = 0; axis < products_.size(); ++axis) {
    double sum = 0;
    for (int64_t c = 0; c < channels; ++c) sum += sums[axis * channels + c];
    products_[axis] += ToTotal(sum / static_cast<double>(seen * channels));
  }
}

void TensorStatistics::Merge(const TensorStatistics& batch) {
  if (batch.samples_ == 0) return;
  for (size_t c = 0; c < channels_.size(); ++c) {
    Channel& ours = channels_[c];
    const Channel& theirs = batch.channels_.at(c);
    ours.sum += theirs.sum;
    ours.squares += theirs.squares;
    ours.not_zero += theirs.not_zero;
    for (const float peak : theirs.peaks) ours.AddPeak(peak);
  }
  for (size_t axis = 0; axis < products_.size(); ++axis) products_[axis] += batch.products_[axis];
  for (size_t end = 0; end < extremes_.size(); ++end) {
    extremes_[end].Merge(batch.extremes_[end]);
    moving_average_[end] +=
        (batch.moving_average_[end] - moving_average_[end]) * (samples_ > 0 ? kAveragingShare : 1);
  }
  histogram_.Merge(batch.histogram_);
  profile_.Merge(batch.profile_);
  samples_ += batch.samples_;
}

TensorStatistics TensorStatistics::WithChannels(int channels) const {
  const size_t copies = channels / channels_.size();
  TensorStatistics wider = *this;
  wider.channels_.clear();
  for (const Channel& channel : channels_)
    wider.channels_.insert(wider.channels_.end(), copies, channel);
  wider.profile_.RepeatChannels(copies);
  return wider;
}

double TensorStatistics::Variance(int channel) const {
  return std::max(0.0, MeanOf(channels_[channel].squares) - Mean(channel) * Mean(channel));
}

double TensorStatistics::ShareNotZero(int channel) const {
  return static_cast<double>(channels_[channel].not_zero) / values_per_channel();
}

std::array<double, 3> TensorStatistics::Correlations() const {
  std::array<double, 3> correlations = {};
  for (size_t axis = 0; axis < correlations.size() && products_.back() > 0; ++axis)
    correlations[axis] = std::clamp(MeanOf(products_[axis]) / MeanOf(products_.back()),
                                    -kMaxCorrelation, kMaxCorrelation);
  return correlations;
}

}  // namespace dpuforge::quantizer
