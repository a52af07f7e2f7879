#include "quantizer/tune/token_choice.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantizer/statistics/excerpt.h"
#include "runtime/session.h"

namespace dpuforge::quantizer {
namespace {

constexpr size_t kSamples = 4;
constexpr size_t kLeastSums = 3;
constexpr double kLeastGain = 2;
constexpr double kMostExcess = 2;  // No token grows further beyond the usual one.
// Of a token's variance. A gain changes what a LayerNorm's epsilon counts for.
constexpr double kMostEpsilon = 0.01;

using Variances =
    std::vector<std::vector<double>>;  // By sum and token, the largest of all samples.

Variances VariancesOf(const Model& model, const Ops& sums, const Observations& seen, int threads) {
  const int channels = sums[0]->shape().back();
  Variances variances(sums.size(), std::vector<double>(sums[0]->output().elements() / channels));
  Session session(Excerpt(InputsOf(model.graph()), sums), {.backend = "host", .threads = threads});
  for (const Sample* sample : seen.inputs.First(kSamples)) {
    for (size_t k = 0; const Array& sum : session.Run(ViewsOf(*sample))) {
      const float* token = sum.values<float>().data();
      for (double& variance : variances[k++]) {
        const double mean = std::accumulate(token, token + channels, 0.0) / channels;
        const double square = std::inner_product(token, token + channels, token, 0.0) / channels;
        variance = std::max(variance, square - mean * mean);
        token += channels;
      }
    }
  }
  return variances;
}

// The geometric mean of what would give a token the usual size in each sum.
std::vector<float> GainsFor(const Variances& variances, double epsilon) {
  std::vector<double> usual;
  for (std::vector<double> sorted : variances) {
    std::ranges::sort(sorted);
    usual.push_back(sorted[sorted.size() / 2]);
  }
  std::vector<float> gains;
  for (size_t token = 0; token < variances[0].size(); ++token) {
    double mean = 1;
    double most = kMaxTokenGain;
    for (size_t k = 0; k < usual.size(); ++k) {
      const double own = variances[k][token];
      const double ratio = own * kMostEpsilon > epsilon ? std::sqrt(usual[k] / own) : 0;
      mean *= std::pow(ratio, 1.0 / static_cast<double>(usual.size()));
      most = std::min(most, kMostExcess * ratio);
    }
    const double gain = std::min(mean, most);
    gains.push_back(gain >= kLeastGain ? static_cast<float>(std::round(gain)) : 1);
  }
  return gains;
}

}  // namespace

TokenGains ChooseTokenGains(const Model& model, const Observations& seen, int threads) {
  TokenGains chosen;
  if (!model.config.Flag("include_cle")) return chosen;
  for (const Int8Layer& layer : model.plan.layers) {
    const std::vector<xir::Op*> sums = SumsOfTokens(*layer.ops.head);
    if (sums.size() < kLeastSums) continue;
    float epsilon = 0;
    for (const xir::Op* sum : sums) {
      for (const xir::Op* user : sum->users())
        epsilon = std::max(epsilon, user->attr("epsilon", 0.0F));
    }
    std::vector<float> gains =
        GainsFor(VariancesOf(model, {sums.begin(), sums.end()}, seen, threads), epsilon);
    if (std::ranges::max(gains) > 1) chosen[layer.head().name()] = std::move(gains);
  }
  return chosen;
}

}  // namespace dpuforge::quantizer
