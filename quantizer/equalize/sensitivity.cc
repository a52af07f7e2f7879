#include "quantizer/equalize/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "op_registry/numeric/head_product.h"
#include "op_registry/numeric/norms.h"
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

double MeanSquare(const TensorStatistics& seen, int channel) {
  return seen.Variance(channel) + std::pow(seen.Mean(channel), 2);
}

double MeanSquare(const Int8Plan& plan, size_t point,
                  std::span<const TensorStatistics> statistics) {
  const int channels = plan.points[point].channels();
  double sum = 0;
  for (int c = 0; c < channels; ++c) sum += MeanSquare(statistics[point], c);
  return sum / channels;
}

// Noise in a factor meets each element of the other. The weights of a softmax add up to 1, so
// noise in them does not meet the values' means.
void ThroughProduct(const Int8Plan& plan, const Int8Layer& layer,
                    std::span<const TensorStatistics> statistics, Sensitivities& costs) {
  const HeadProduct product = HeadProduct::Of(layer.head());
  const std::vector<double>& outputs = costs[layer.output];
  const size_t a = layer.inputs[0];
  const size_t b = layer.inputs[1];
  if (product.transposes_b) {
    const double each = std::accumulate(outputs.begin(), outputs.end(), 0.0) / product.heads;
    for (const auto& [noisy, other] : {std::pair(a, b), std::pair(b, a)}) {
      for (int c = 0; double& cost : costs[noisy])
        cost += each * MeanSquare(statistics[other], c++ % plan.points[other].channels());
    }
    return;
  }
  const double weights = product.depth * MeanSquare(plan, a, statistics);
  double of_weight = 0;
  for (int c = 0; const double output : outputs) {
    const int value = c++ % plan.points[b].channels();
    costs[b][value] += output * weights;
    of_weight += output * statistics[b].Variance(value);
  }
  for (double& cost : costs[a]) cost += of_weight;
}

// A few large tokens or channels set the variance of a normalisation's input, so what it divides by
// is read from the channel in the middle.
std::vector<double> PowerThroughNorm(const Int8Plan& plan, const Int8Layer& layer,
                                     std::span<const TensorStatistics> statistics) {
  const Norm norm = Norm::Of(layer.head());
  const size_t input = layer.inputs[0];
  std::vector<double> powers;
  std::vector<double> ratios;
  for (int c = 0; c < norm.channels; ++c) {
    powers.push_back(std::pow(norm.gains[c], 2));
    const double before = powers[c] * statistics[input].Variance(c % plan.points[input].channels());
    if (before > 0) ratios.push_back(statistics[layer.output].Variance(c) / before);
  }
  std::ranges::sort(ratios);
  for (double& power : powers) power *= ratios.empty() ? 1 : ratios[ratios.size() / 2];
  return powers;
}

// How much of the power of noise in an operand reaches each channel of the result.
std::vector<double> PowerPassed(const Int8Plan& plan, const Int8Layer& layer, size_t operand,
                                std::span<const TensorStatistics> statistics) {
  if (layer.curve() != nullptr) {
    const size_t input = layer.inputs[0];
    return MeanSquareSlopes(layer.head(), statistics[input].profile(),
                            plan.points[input].channels());
  }
  const std::string& type = layer.head().type();
  if (IsScaledNorm(layer.head())) return PowerThroughNorm(plan, layer, statistics);
  if (type == "attention-softmax") return {MeanSquare(plan, layer.output, statistics)};
  if (type != "mul") return {1};
  const size_t other = layer.inputs[1 - operand];
  std::vector<double> powers(plan.points[other].channels());
  for (int c = 0; double& power : powers) power = MeanSquare(statistics[other], c++);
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
    if (head.type() == "head-matmul") {
      ThroughProduct(plan, layer, statistics, costs);
      continue;
    }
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
