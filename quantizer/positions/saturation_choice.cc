#include "quantizer/positions/saturation_choice.h"

#include <algorithm>
#include <cmath>

#include "quantizer/prepare/given_scales.h"

namespace dpuforge::quantizer {
namespace {

constexpr double kLeastShare = 3e-3;  // 25 dB. Below it, two more layers are not worth their time.

}  // namespace

Saturations ChooseSaturations(const Model& model, std::span<const TensorStatistics> statistics,
                              bool only_results) {
  Saturations chosen;
  for (size_t i = 0; model.config.for_dpu() && i < model.plan.points.size(); ++i) {
    const Point& point = model.plan.points[i];
    const std::optional<GivenScale> given = GivenScaleOf(*point.tensor);
    if (!given || given->position || (only_results && !point.leaves)) continue;
    double energy = 0;
    double cut = 0;
    for (const Histogram::Bin& bin : statistics[i].histogram().bins()) {
      const double kept = std::clamp<double>(bin.centre, given->low, given->high);
      energy += bin.count * kept * kept;
      cut += bin.count * std::pow(bin.centre - kept, 2);
    }
    if (cut > kLeastShare * energy) chosen.insert(point.tensor->name());
  }
  return chosen;
}

}  // namespace dpuforge::quantizer
