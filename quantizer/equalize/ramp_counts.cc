#include "quantizer/equalize/ramp_counts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantizer/equalize/channel_ties.h"
#include "quantizer/equalize/sensitivity.h"
#include "quantizer/equalize/trade.h"
#include "quantizer/positions/ramp_fit.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {

void ChooseRamps(const Model& model, std::span<const TensorStatistics> statistics, int threads,
                 QuantInfo& info) {
  const Int8Plan& plan = model.plan;
  std::vector<const Int8Layer*> curves;
  for (const Int8Layer& layer : plan.layers) {
    if (layer.curve() != nullptr) curves.push_back(&layer);
  }
  if (curves.empty()) return;
  // A ramp must lower the squared error by this many times the share by which it lengthens the run.
  constexpr double kErrorPerTime = 2;
  const std::vector<double> errors = RoundingErrors(plan, statistics, info);
  const double price = kErrorPerTime * std::accumulate(errors.begin(), errors.end(), 0.0) *
                       kMillisecondsPerRamp / MillisecondsOf(plan);
  const Sensitivities costs =
      EstimateSensitivities(plan, statistics, Noise::kSmooth, ScaledCrossings(plan, info));
  ThreadPool(threads).ParallelFor(static_cast<int>(curves.size()), [&](int index) {
    const Int8Layer& layer = *curves[index];
    const Point& input = plan.points[layer.inputs[0]];
    const int channels = layer.head().shape().back();
    const Profile none;
    const Profile& profile =
        channels == input.channels() ? statistics[layer.inputs[0]].profile() : none;
    const double each = price * static_cast<double>(layer.head().output().elements());
    const int most = layer.curve()->is_ramp ? 1 : kMaxRamps;
    double least = INFINITY;
    for (int count = 1; count <= most && count * each < least; ++count) {
      RampFit fit = FitRamps(layer.head(), count, profile, GainsOf(info, input, channels),
                             info.activations.at(input.key));
      const double cost = std::inner_product(fit.errors.begin(), fit.errors.end(),
                                             costs[layer.output].begin(), count * each);
      if (cost >= least) continue;
      least = cost;
      info.ramps.at(layer.head().name()) = std::move(fit.ramps);
    }
  });
}

}  // namespace dpuforge::quantizer
