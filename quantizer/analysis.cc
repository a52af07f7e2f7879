#include "quantizer/analysis.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "op_registry/registry.h"
#include "quantizer/apply/partly_rounded.h"
#include "quantizer/positions/solver.h"
#include "quantizer/prepare/weights.h"
#include "quantizer/tune/judge.h"
#include "runtime/session.h"

namespace dpuforge::quantizer {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerAnalysis, name, type, source, snr_db, clipped, share)

namespace {

constexpr size_t kAnalyzedSamples = 8;  // Each is run once for every layer.
constexpr size_t kMaxSuggestions = 5;
constexpr double kLeastShare = 0.1;

void CompareTensors(const Model& model, const QuantInfo& info, const Quantized& quantized,
                    const std::vector<const Sample*>& samples, int threads, Analysis& analysis) {
  const std::vector<Point>& points = model.plan.points;
  Ops tensors;
  Ops roundings;
  for (const Point& point : points) {
    tensors.push_back(point.tensor);
    roundings.push_back(quantized.roundings.at(point.key));
  }
  Session exact(Excerpt(InputsOf(model.graph()), tensors), {.threads = threads});
  Session rounded(Excerpt(InputsOf(quantized.graph), roundings), {.threads = threads});
  std::vector<double> signals(points.size());
  std::vector<double> noises(points.size());
  for (const Sample* sample : samples) {
    const std::vector<Array> expected = exact.Run(ViewsOf(*sample));
    const std::vector<Array> actual = rounded.Run(ViewsOf(*sample));
    for (size_t p = 0; p < points.size(); ++p) {
      const std::vector<float> gains = GainsOf(info, points[p], points[p].channels());
      const double scale = std::ldexp(1.0, info.activations.at(points[p].key));
      const std::span<const float> values = expected[p].values<float>();
      for (size_t i = 0; i < values.size(); ++i) {
        const double gain = gains[i % gains.size()];
        signals[p] += std::pow(values[i], 2);
        noises[p] += std::pow(actual[p].values<float>()[i] / gain - values[i], 2);
        if (std::abs(values[i] * gain * scale + 0.5) > 128)
          analysis.layers[p].clipped += 1.0 / static_cast<double>(values.size() * samples.size());
      }
    }
  }
  for (size_t p = 0; p < points.size(); ++p)
    analysis.layers[p].snr_db = noises[p] > 0 ? DecibelsOf(noises[p] / signals[p]) : kExactDb;
}

void Suggest(const Int8Plan& plan, Analysis& analysis) {
  std::vector<LayerAnalysis> worst;
  worst.reserve(plan.layers.size());
  for (const Int8Layer& layer : plan.layers) worst.push_back(analysis.layers[layer.output]);
  std::ranges::stable_sort(worst, std::greater(), &LayerAnalysis::share);
  const double bar =
      std::clamp(3.0 / static_cast<double>(analysis.layers.size()), kLeastShare, 0.5);
  for (size_t i = 0; i < std::min(worst.size(), kMaxSuggestions) && worst[i].share > bar; ++i)
    analysis.keep_float.push_back(worst[i].name);
}

}  // namespace

Analysis Analyze(const Model& model, QuantInfo info, const Observations& seen, int threads,
                 const ProgressReport& progress) {
  if (!model.config.for_dpu()) throw Error("the analysis needs \"target_device\": \"DPU\"");
  const Int8Plan& plan = model.plan;
  const Quantized quantized(model, info);
  SolvePositions(plan, info);
  const std::vector<const Sample*> samples = seen.inputs.First(kAnalyzedSamples);
  const Results results(model.graph(), plan, seen.points);
  const Judge judge(model.graph(), results, samples, threads);
  Analysis analysis = {samples.size(), judge.Measure(quantized.ExcerptOf(results.ops)).SnrDb()};
  double total = 0;
  for (const Point& point : plan.points) {
    if (progress) progress(analysis.layers.size(), plan.points.size());
    const xir::Op& op = point.layer ? plan.layers[*point.layer].head() : *point.tensor;
    const bool copies = point.layer && plan.layers[*point.layer].copies();
    const double error =
        copies
            ? 0
            : judge.Measure(PartlyRounded(model, info, &quantized, {&point, 1}, results.ops)).Sum();
    analysis.layers.push_back({.name = op.name(),
                               .type = op.type(),
                               .source = op.attr<std::string>(kSourceAttr, ""),
                               .share = error});
    total += error;
  }
  for (LayerAnalysis& layer : analysis.layers) layer.share = total > 0 ? layer.share / total : 0;
  if (!plan.points.empty()) CompareTensors(model, info, quantized, samples, threads, analysis);
  Suggest(plan, analysis);
  return analysis;
}

std::string Analysis::ToJson() const {
  return nlohmann::json{
      {"samples", samples}, {"snr_db", snr_db}, {"layers", layers}, {"keep_float", keep_float}}
      .dump(2);
}

std::string Analysis::ToText() const {
  std::string text = fmt::format("{:>8} {:>9} {:>8}  {}\n", "SNR, dB", "Clipped", "Error", "Layer");
  for (const LayerAnalysis& layer : layers) {
    text += fmt::format("{:8.1f} {:8.3f}% {:7.1f}%  {}{}\n", layer.snr_db, 100 * layer.clipped,
                        100 * layer.share, Printable(layer.name),
                        layer.source.empty() ? "" : " (" + Printable(layer.source) + ")");
  }
  text += fmt::format("Outputs: {:.1f} dB on {} samples.\n", snr_db, samples);
  if (keep_float.empty())
    return text + "No layer stands out. For more accuracy, fine-tune or train.\n";
  return text + fmt::format("To gain most, keep in float: --keep_float='{}'\n",
                            Printable(Join(keep_float, ",")));
}

}  // namespace dpuforge::quantizer
