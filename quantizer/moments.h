// The means and correlations of a layer's input, which tell how to round its weights.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "quantizer/quant_info.h"
#include "xir/tensor.h"

namespace dpuforge::quantizer {

class Moments {
 public:
  // The last axis is the channels. Only a map has neighbours above and beside.
  Moments(const xir::Shape& shape, bool is_map);

  void Add(const float* tensor);
  void Merge(const Moments& other);

  [[nodiscard]] InputStatistics Finish() const;

 private:
  // Each sample's sums are added as integers, so that the order of the samples cannot matter.
  __extension__ using Total = __int128;
  static Total ToTotal(double value);

  int64_t pixels_;
  std::array<int64_t, 3> steps_;  // To the neighbour along height, width and channels; 0 if none.
  int64_t samples_ = 0;
  std::vector<Total> means_;
  Total squares_ = 0;
  std::array<Total, 3> products_ = {};
};

}  // namespace dpuforge::quantizer
