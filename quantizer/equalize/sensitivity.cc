#include "quantizer/equalize/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "quantizer/equalize/channel_ties.h"
#include "quantizer/positions/ramp_fit.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

constexpr double kLeastShare = 1e-4;  // A channel that was never on may yet be.
constexpr double kMeanShare = 0.1;    // A channel that hardly varies is no more delicate for it.

void ThroughWeights(const Int8Layer& layer, const std::vector<double>& outputs,
                    std::vector<double>& inputs) {
  const Kernels kernels(layer);
  const std::span<const float> weights = ConstantValues<float>(*layer.parameters[0].tensor);
  std::vector<double> sums(kernels.in_channels);
  for (int o = 0; o < kernels.out_channels; ++o) {
    double* into = &sums[kernels.FirstInput(o)];
    for (int first = 0; first < kernels.size(); first += kernels.group_inputs()) {
      const float* tap = &weights[kernels.First(o) + first * kernels.step()];
      for (int i = 0; i < kernels.group_inputs(); ++i) into[i] += outputs[o] * tap[i] * tap[i];
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) inputs[i % inputs.size()] += sums[i];
}

// How much of the power of noise in an operand reaches each channel of the result.
std::vector<double> PowerPassed(const Int8Plan& plan, const Int8Layer& layer, size_t operand,
                                std::span<const TensorStatistics> statistics) {
  if (layer.curve() != nullptr) {
    const size_t input = layer.inputs[0];
    return MeanSquareSlopes(layer.head(), statistics[input].profile(),
                            plan.points[input].channels());
  }
  if (layer.head().type() != "mul") return {1};
  const size_t other = layer.inputs[1 - operand];
  std::vector<double> powers(plan.points[other].channels());
  for (int c = 0; double& power : powers) {
    power = statistics[other].Variance(c) + std::pow(statistics[other].Mean(c), 2);
    ++c;
  }
  return powers;
}

}  // namespace

Sensitivities EstimateSensitivities(const Int8Plan& plan,
                                    std::span<const TensorStatistics> statistics, Noise noise,
                                    const std::set<size_t>& crossings) {
  Sensitivities costs;
  for (const Point& point : plan.points) {
    double variance = 0;
    for (int c = 0; c < point.channels(); ++c) variance += statistics[costs.size()].Variance(c);
    costs.emplace_back(point.channels(), point.leaves && variance > 0 ? 1 / variance : 0);
    if (!point.leaves || !crossings.contains(costs.size() - 1)) continue;
    const TensorStatistics& seen = statistics[costs.size() - 1];
    for (int c = 0; c < point.channels(); ++c) {
      const double power = seen.Variance(c) + kMeanShare * seen.Mean(c) * seen.Mean(c);
      if (power > 0) costs.back()[c] = 1 / (power * point.channels());
    }
  }
  for (const Int8Layer& layer : std::views::reverse(plan.layers)) {
    std::vector<double>& outputs = costs[layer.output];
    for (size_t c = 0; !layer.copies() && c < outputs.size(); ++c)
      outputs[c] *=
          std::max(statistics[layer.output].ShareNotZero(static_cast<int>(c)), kLeastShare);
    if (!layer.parameters.empty()) {
      ThroughWeights(layer, outputs, costs[layer.inputs[0]]);
      continue;
    }
    const xir::Op& head = layer.head();
    // Only the root, since the layers on the way have made some of it smooth.
    const double kept = layer.ops.form().traits.averages && noise == Noise::kWhite
                            ? std::sqrt(static_cast<double>(head.output().elements()) /
                                        static_cast<double>(head.input().output().elements()))
                            : 1;
    for (size_t operand = 0; operand < layer.inputs.size(); ++operand) {
      std::vector<double>& inputs = costs[layer.inputs[operand]];
      const std::vector<int> sources = FlowOf(plan, layer, operand).sources;
      const std::vector<double> passed = PowerPassed(plan, layer, operand, statistics);
      for (size_t c = 0; c < outputs.size(); ++c) {
        if (sources.empty() || sources[c] >= 0)
          inputs[sources.empty() ? c % inputs.size() : sources[c]] +=
              outputs[c] * kept * passed[c % passed.size()];
      }
    }
  }
  return costs;
}

}  // namespace dpuforge::quantizer
