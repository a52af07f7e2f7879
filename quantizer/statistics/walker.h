// Takes many samples through a graph together, one tensor at a time.
#pragma once

#include <bit>
#include <cstdint>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "quantizer/statistics/excerpt.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

// It holds only the tensors that are still to be read, and floats as bfloat16, which is exact for
// int8 values.
class Walker {
 public:
  // The graph and the samples, which hold its inputs, must outlive the walker.
  Walker(const xir::Graph& graph, std::vector<const Sample*> samples, int threads);

  // The values of a float op for each sample. They hold until the next call.
  const std::vector<Array>& Compute(const xir::Op& op);

  [[nodiscard]] static float Widen(uint16_t half) {
    return std::bit_cast<float>(uint32_t{half} << 16);
  }

  // The most that is held for one sample, on a walk in the graph's order.
  [[nodiscard]] static int64_t PeakBytes(const xir::Graph& graph);

 private:
  [[nodiscard]] bool IsAwaited(const xir::Op& op) const;

  std::vector<const Sample*> samples_;
  int threads_;
  std::unordered_map<const xir::Op*, size_t> inputs_;
  std::unordered_set<const xir::Op*> done_;
  std::unordered_map<const xir::Op*, std::vector<Array>> held_;
};

}  // namespace dpuforge::quantizer
