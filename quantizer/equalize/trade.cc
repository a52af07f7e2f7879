#include "quantizer/equalize/trade.h"

#include <algorithm>
#include <cmath>

#include "op_registry/numeric/head_product.h"
#include "quantizer/equalize/channel_ties.h"
#include "quantizer/equalize/sensitivity.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {

double MillisecondsOf(const Int8Layer& layer, int input_copies, int copies) {
  // These are relative to a ramp.
  constexpr double kCurve = 2.5;
  constexpr double kOther = 0.5;
  constexpr double kDepthwiseProduct = 0.25;
  constexpr double kDenseProduct = 0.01;
  constexpr double kOnCpu = 60;  // One value of a softmax or a normalisation, on a Cortex-A53.
  constexpr double kCpuProduct = 2;
  constexpr int kLanes = 16;
  const double time =
      kMillisecondsPerRamp * static_cast<double>(layer.head().output().elements()) * copies;
  if (layer.head().type() == "head-matmul")
    return time * kCpuProduct * HeadProduct::Of(layer.head()).depth;
  if (layer.ops.form().traits.on_cpu) return time * kOnCpu;
  if (layer.parameters.empty()) return time * (layer.curve() != nullptr ? kCurve : kOther);
  const Kernels kernels(layer);
  if (kernels.depthwise && input_copies * copies == 1)
    return time * kernels.size() * kDepthwiseProduct;
  const int least_depth = kernels.groups > 1 ? kLanes * input_copies : 1;
  return time * (kOther + kDenseProduct * kernels.window.taps() *
                              std::max(kernels.group_inputs() * input_copies, least_depth));
}

double MillisecondsOf(const Int8Plan& plan) {
  double time = 0;
  for (const Int8Layer& layer : plan.layers) time += MillisecondsOf(layer);
  return time;
}

bool IsSmall(const Model& model) {
  constexpr int64_t kMostWeights = 8'000'000;
  int64_t weights = 0;
  for (const Int8Layer& layer : model.plan.layers)
    weights += layer.parameters.empty() ? 0 : layer.parameters[0].tensor->output().elements();
  return model.config.for_dpu() && model.config.Flag("include_bias_corr") && weights > 0 &&
         weights <= kMostWeights;
}

std::vector<double> RoundingErrors(const Int8Plan& plan,
                                   std::span<const TensorStatistics> statistics,
                                   const QuantInfo& info) {
  const Sensitivities costs =
      EstimateSensitivities(plan, statistics, Noise::kWhite, ScaledCrossings(plan, info));
  std::vector<double> errors(plan.points.size());
  for (size_t i = 0; i < errors.size(); ++i) {
    const Point& point = plan.points[i];
    if (point.layer && (plan.layers[*point.layer].copies() || plan.layers[*point.layer].joins()))
      continue;
    const double step = std::ldexp(1.0, -info.activations.at(point.key));
    for (size_t c = 0; const float gain : GainsOf(info, point, point.channels()))
      errors[i] += costs[i][c++] * std::pow(step / gain, 2) / 12;
  }
  return errors;
}

}  // namespace dpuforge::quantizer
