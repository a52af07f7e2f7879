// All that calibration keeps of its data.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "op_registry/numeric/array.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

using Sample = std::vector<Array>;

// Keeps the samples with the lowest digests: a fair draw that does not depend on their order.
class Reservoir {
 public:
  Reservoir(size_t max_samples, int64_t max_bytes)
      : max_samples_(max_samples), max_bytes_(max_bytes) {}

  [[nodiscard]] bool Wants(uint64_t digest) const;
  void Add(uint64_t digest, Sample sample);
  void Merge(Reservoir other);
  [[nodiscard]] Reservoir Emptied() const { return {max_samples_, max_bytes_}; }
  // The same, but it turns away what could not be merged into this one.
  [[nodiscard]] Reservoir EmptyLike() const;

  [[nodiscard]] std::vector<const Sample*> First(size_t count = SIZE_MAX) const;

  template <class Archive>
  void Transfer(Archive& archive) {
    archive(samples_);
  }

 private:
  size_t max_samples_;
  int64_t max_bytes_;
  uint64_t limit_ = UINT64_MAX;  // No higher digest can be kept.
  std::map<uint64_t, Sample> samples_;
};

struct Observations {
  std::vector<TensorStatistics> points;
  Reservoir inputs;                     // As the user gave them.
  Reservoir tails;                      // What the float ops after the last layers read.
  std::vector<float> input_peaks = {};  // The largest magnitude of each.
  int64_t samples = 0;

  void Merge(Observations other);

  // For another process of the same build, with the same model.
  [[nodiscard]] std::string Serialize();
  void Parse(std::string_view bytes);
};

}  // namespace dpuforge::quantizer
