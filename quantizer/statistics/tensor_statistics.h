// What calibration learns about one tensor. The last axis is the channels.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "quantizer/statistics/histogram.h"
#include "quantizer/statistics/profile.h"
#include "xir/tensor.h"

namespace dpuforge::quantizer {

// But for the moving average, nothing here depends on the order or batching of the samples.
class TensorStatistics {
 public:
  // The largest magnitudes that are kept for each channel, one from each sample.
  static constexpr int kPeaks = 4;

  TensorStatistics(const xir::Shape& shape, bool keeps_extremes, bool keeps_profile = false);

  // False if a value is NaN or infinite; the statistics are then of no further use.
  [[nodiscard]] bool Add(const float* tensor);
  void Merge(const TensorStatistics& batch);
  // For the same tensor, with each channel repeated until there are that many.
  [[nodiscard]] TensorStatistics WithChannels(int channels) const;

  [[nodiscard]] const Histogram& histogram() const { return histogram_; }
  // Of each sample's lowest value if that is negative, and highest; empty unless they are kept.
  [[nodiscard]] const Histogram& extremes(bool high) const { return extremes_[high ? 1 : 0]; }
  [[nodiscard]] const Profile& profile() const { return profile_; }  // Empty unless it is kept.
  // Of the batches' extremes.
  [[nodiscard]] const std::array<float, 2>& moving_average() const { return moving_average_; }

  [[nodiscard]] int64_t samples() const { return samples_; }
  [[nodiscard]] double values_per_channel() const {
    return static_cast<double>(samples_ * pixels_);
  }

  [[nodiscard]] double Mean(int channel) const { return MeanOf(channels_[channel].sum); }
  [[nodiscard]] double Variance(int channel) const;
  [[nodiscard]] double ShareNotZero(int channel) const;
  // The largest magnitude, once the `skipped` samples with larger ones are left out.
  [[nodiscard]] float Peak(int channel, int skipped = 0) const {
    return channels_[channel].peaks[skipped];
  }
  // Between neighbours along the height, the width and the channels.
  [[nodiscard]] std::array<double, 3> Correlations() const;

  template <class Archive>
  void Transfer(Archive& archive) {
    archive(samples_, channels_, products_, moving_average_, histogram_, extremes_[0], extremes_[1],
            profile_);
  }

 private:
  // Each sample's means are added as integers.
  __extension__ using Total = __int128;
  struct Channel {
    Total sum = 0;
    Total squares = 0;
    int64_t not_zero = 0;
    std::array<float, kPeaks> peaks = {};  // Falling.

    void AddPeak(float peak);
  };

  static Total ToTotal(double value);
  [[nodiscard]] double MeanOf(Total total) const;
  void AddSubsample(const float* tensor, const std::vector<float>& means);

  bool keeps_extremes_;
  bool keeps_profile_;
  int64_t pixels_;
  std::array<int64_t, 3> steps_;  // To the neighbour along each axis; 0 if there is none.
  int64_t samples_ = 0;
  std::vector<Channel> channels_;
  std::array<Total, 4> products_ = {};  // With each neighbour, and with itself.
  std::array<float, 2> moving_average_ = {};
  Histogram histogram_;
  std::array<Histogram, 2> extremes_;
  Profile profile_;
};

}  // namespace dpuforge::quantizer
