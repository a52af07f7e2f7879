#include "quantizer/equalize/ramp_counts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantizer/equalize/sensitivity.h"
#include "quantizer/positions/ramp_fit.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

// A ramp must lower the error by this many times the share by which it lengthens the run.
constexpr double kErrorPerTime = 4;

// Roughly, and in the time of one ramp on one value.
double TimeOf(const Int8Layer& layer) {
  constexpr double kDenseProducts = 100;
  const auto values = static_cast<double>(layer.head().output().elements());
  if (layer.parameters.empty()) return layer.curve() != nullptr ? 2 * values : 0;
  const Kernels kernels(layer);
  return values * kernels.size() / (kernels.depthwise ? 4 : kDenseProducts);
}

// What the rounding of the activations costs at the outputs.
double RoundingError(const Int8Plan& plan, const Sensitivities& costs, const QuantInfo& info) {
  double error = 0;
  for (size_t i = 0; const Point& point : plan.points) {
    const std::vector<double>& of_channels = costs[i++];
    if (point.layer && (plan.layers[*point.layer].copies() || plan.layers[*point.layer].joins()))
      continue;
    const double step = std::ldexp(1.0, -info.activations.at(point.key));
    for (size_t c = 0; const float gain : GainsOf(info, point, point.channels()))
      error += of_channels[c++] * std::pow(step / gain, 2) / 12;
  }
  return error;
}

}  // namespace

void ChooseRamps(const Model& model, std::span<const TensorStatistics> statistics, int threads,
                 QuantInfo& info) {
  const Int8Plan& plan = model.plan;
  std::vector<const Int8Layer*> curves;
  double time = 0;
  for (const Int8Layer& layer : plan.layers) {
    if (layer.curve() != nullptr) curves.push_back(&layer);
    time += TimeOf(layer);
  }
  if (curves.empty()) return;
  std::set<size_t> crossings;
  for (size_t i = 0; i < plan.points.size(); ++i) {
    if (info.gains.contains(plan.points[i].key)) crossings.insert(i);
  }
  const Sensitivities costs = EstimateSensitivities(plan, statistics, Noise::kSmooth, crossings);
  const double price =
      kErrorPerTime / time *
      RoundingError(plan, EstimateSensitivities(plan, statistics, Noise::kWhite, crossings), info);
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
