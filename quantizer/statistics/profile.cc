#include "quantizer/statistics/profile.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace dpuforge::quantizer {
namespace {

constexpr int kHalf = Profile::kNodes / 2;
constexpr float kUnit =
    12.0F / kHalf / kHalf;  // Node i from the middle is at about i * i of these.

}  // namespace

const Profile::Values& Profile::Nodes() {
  static const Values nodes = [] {
    Values all;
    for (int i = 0; i < kNodes; ++i) {
      const float root = static_cast<float>(i - kHalf) + 0.5F;
      all[i] = kUnit * root * std::abs(root);
    }
    return all;
  }();
  return nodes;
}

void Profile::Add(const float* pixel, int64_t channels) {
  counts_.resize(channels * kNodes);
  for (int64_t c = 0; c < channels; ++c) {
    const int root =
        static_cast<int>(std::min(std::sqrt(std::abs(pixel[c]) / kUnit), kHalf - 1.0F));
    ++counts_[c * kNodes + (pixel[c] < 0 ? kHalf - 1 - root : kHalf + root)];
  }
}

void Profile::Merge(const Profile& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t i = 0; i < other.counts_.size(); ++i) counts_[i] += other.counts_[i];
}

void Profile::RepeatChannels(size_t copies) {
  const std::vector<uint32_t> once = std::exchange(counts_, {});
  for (size_t copy = 0; copy < once.size() / kNodes * copies; ++copy)
    std::copy_n(&once[copy / copies * kNodes], kNodes, std::back_inserter(counts_));
}

Profile::Values Profile::Counts(int channel) const {
  Values counts = {};
  if (const size_t first = size_t{kNodes} * channel; first < counts_.size())
    std::copy_n(&counts_[first], kNodes, counts.begin());
  return counts;
}

}  // namespace dpuforge::quantizer
