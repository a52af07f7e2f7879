#include "quantizer/equalize/gate_ranges.h"

#include <algorithm>
#include <cmath>

#include "quantizer/equalize/trade.h"
#include "quantizer/positions/positions.h"

namespace dpuforge::quantizer {
namespace {

constexpr float kLeastRange = 1.0F / 32;
constexpr double kMargin = 1.2;  // Other data opens a gate further.
constexpr double kDeviations = 2;
constexpr float kWorthStretching = 0.5F;

}  // namespace

GateRanges ChooseGateRanges(const Model& model, std::span<const TensorStatistics> statistics) {
  if (!model.config.for_dpu() || !model.config.Flag("include_cle") || model.prepared.had_scales)
    return {};
  GateRanges ranges;
  for (const Int8Layer& layer : model.plan.layers) {
    const TensorStatistics& seen = statistics[layer.output];
    if (!IsStretchable(layer.head()) || seen.samples() < kSamplesForMore ||
        !IsFreeToMove(model, model.plan.points[layer.output]))
      continue;
    std::vector<float> ends(layer.head().shape().back());
    for (int c = 0; float& end : ends) {
      end = static_cast<float>(kMargin * seen.Peak(c) + kDeviations * std::sqrt(seen.Variance(c)));
      ++c;
    }
    std::vector<float> sorted = ends;
    std::ranges::sort(sorted);
    // A channel that has hardly opened may yet do as the others do.
    const float least = std::clamp(sorted[sorted.size() / 2] / 4, kLeastRange, 1.0F);
    for (float& end : ends) end = std::clamp(end, least, 1.0F);
    if (sorted[sorted.size() / 4] < kWorthStretching) ranges[layer.head().name()] = std::move(ends);
  }
  return ranges;
}

}  // namespace dpuforge::quantizer
