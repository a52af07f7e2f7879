#include "quantizer/equalize/stream_cuts.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "quantizer/equalize/sensitivity.h"
#include "quantizer/positions/positions.h"

namespace dpuforge::quantizer {
namespace {

constexpr double kLeastGain =
    0.05;  // Of a cut, as a share of the error that is left with all cuts.

// One tensor of a running sum.
struct Stage {
  const xir::Op* sum;
  std::vector<double> peaks = {};  // Over that of the channel in the middle.
  std::vector<double> costs = {};  // Of a rounding whose range is that peak.
};

Stage StageOf(const xir::Op& sum, const TensorStatistics& seen, std::vector<double> costs) {
  Stage stage = {&sum, {}, std::move(costs)};
  for (int c = 0; c < sum.shape().back(); ++c) stage.peaks.push_back(seen.Peak(c));
  std::vector<double> sorted = stage.peaks;
  std::ranges::sort(sorted);
  const double middle = sorted[sorted.size() / 2];
  for (double& peak : stage.peaks) peak = middle > 0 ? peak / middle : 0;
  for (double& cost : stage.costs) cost *= middle * middle;
  return stage;
}

// Of tensors that have one set of gains, and each its own position.
double ErrorOf(std::span<const Stage> tied) {
  double error = 0;
  for (size_t c = 0; c < tied[0].peaks.size(); ++c) {
    double range = 0;
    double cost = 0;
    for (const Stage& stage : tied) {
      range = std::max(range, stage.peaks[c]);
      cost += stage.costs[c];
    }
    error += cost * range * range;
  }
  return error;
}

// The best cuts among the first `end` tensors are those among some of them, and then no more.
void CutChain(std::span<const Stage> chain, StreamCuts& cuts) {
  double price = 0;
  for (const Stage& stage : chain) price += kLeastGain * ErrorOf({&stage, 1});
  std::vector<double> errors(chain.size() + 1, INFINITY);
  std::vector<size_t> begins(chain.size() + 1);
  errors[0] = 0;
  for (size_t end = 1; end <= chain.size(); ++end) {
    for (size_t begin = 0; begin < end; ++begin) {
      const double error = errors[begin] + ErrorOf(chain.subspan(begin, end - begin)) +
                           (begin > 0 ? price + ErrorOf(chain.subspan(begin, 1)) : 0);
      if (!(error < errors[end])) continue;
      errors[end] = error;
      begins[end] = begin;
    }
  }
  for (size_t begin = begins.back(); begin > 0; begin = begins[begin])
    cuts.insert(chain[begin].sum->name());
}

}  // namespace

StreamCuts ChooseStreamCuts(const Model& model, std::span<const TensorStatistics> statistics) {
  const Int8Plan& plan = model.plan;
  const auto continues = [](const Int8Layer& layer) {
    return RunningSumOf(layer.head()) != nullptr;
  };
  if (!model.config.for_dpu() || !model.config.Flag("include_cle") ||
      std::ranges::none_of(plan.layers, continues))
    return {};
  const Sensitivities costs = EstimateSensitivities(plan, statistics, Noise::kWhite, {});
  std::vector<std::vector<Stage>> chains;
  std::map<const xir::Op*, size_t> ends;  // The chain that each sum is the last of.
  for (const Int8Layer& layer : plan.layers) {
    const xir::Op& sum = layer.head();
    if (sum.type() != "add" || !IsFreeToMove(model, plan.points[layer.output])) continue;
    xir::Op* stream = RunningSumOf(sum);
    const auto before = ends.extract(stream != nullptr ? &BeforeReshape(*stream) : nullptr);
    if (before.empty()) chains.emplace_back();
    const size_t chain = ends[&sum] = before.empty() ? chains.size() - 1 : before.mapped();
    chains[chain].push_back(StageOf(sum, statistics[layer.output], costs[layer.output]));
  }
  StreamCuts cuts;
  for (const std::vector<Stage>& chain : chains) CutChain(chain, cuts);
  return cuts;
}

}  // namespace dpuforge::quantizer
