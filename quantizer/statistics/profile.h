// Where each channel's values lie, on the scale on which activations bend.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace dpuforge::quantizer {

class Profile {
 public:
  // The nodes lie between -12 and 12, and closest near 0. The outermost stand for all beyond them.
  static constexpr int kNodes = 64;
  using Values = std::array<float, kNodes>;
  [[nodiscard]] static const Values& Nodes();

  // Counts each value at the nearest node. None may be NaN.
  void Add(const float* pixel, int64_t channels);
  void Merge(const Profile& other);

  void RepeatChannels(size_t copies);

  // All are 0 if nothing has been counted.
  [[nodiscard]] Values Counts(int channel) const;

  template <class Archive>
  void Transfer(Archive& archive) {
    archive(counts_);
  }

 private:
  std::vector<uint32_t> counts_;  // By channel, then by node.
};

}  // namespace dpuforge::quantizer
