// Which channels must share a gain.
//
// A layer with weights can multiply each channel of its result by any positive number, and divide
// each channel of its input by one. The layers in between pass such gains on, and so tie channels.
#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include "base/disjoint_sets.h"
#include "quantizer/prepare/plan.h"
#include "quantizer/prepare/quant_info.h"

namespace dpuforge::quantizer {

class ChannelTies {
 public:
  static constexpr size_t kLocked = 0;  // The set of the channels whose gain is 1.

  // The CPU gives and takes true values, except at the points in `crossings`, whose channels it
  // scales.
  explicit ChannelTies(const Int8Plan& plan, const std::set<size_t>& crossings = {});

  [[nodiscard]] size_t size() const { return firsts_.back(); }  // Above the number of every set.
  [[nodiscard]] size_t SetOf(size_t point, int channel) {
    return sets_.Find(firsts_[point] + channel);
  }
  [[nodiscard]] int CountLocked(size_t point);
  void Lock(size_t point);

 private:
  void Tie(const Int8Layer& layer);

  const Int8Plan& plan_;
  std::vector<size_t> firsts_;
  DisjointSets sets_;
};

// Of input number `operand` of a layer without weights.
[[nodiscard]] ChannelFlow FlowOf(const Int8Plan& plan, const Int8Layer& layer, size_t operand);

// Throws Error if the gains would change what the model computes.
void CheckGains(const Int8Plan& plan, const QuantInfo& info);

// The points between CPU and DPU that have gains.
[[nodiscard]] std::set<size_t> ScaledCrossings(const Int8Plan& plan, const QuantInfo& info);

}  // namespace dpuforge::quantizer
