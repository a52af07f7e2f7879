#include "quantizer/tune/attempt.h"

#include <algorithm>
#include <cmath>

#include "op_registry/registry.h"
#include "quantizer/apply/quantize.h"
#include "quantizer/apply/rounding.h"
#include "quantizer/equalize/channel_ties.h"
#include "quantizer/equalize/equalize.h"
#include "quantizer/equalize/ramp_counts.h"
#include "quantizer/equalize/trade.h"
#include "quantizer/positions/positions.h"
#include "quantizer/tune/finetune.h"
#include "quantizer/tune/observer.h"
#include "quantizer/tune/tail.h"

namespace dpuforge::quantizer {
namespace {

constexpr size_t kJudgedSamples = 32;
constexpr int kSamplesPerOutlier = 50;
// Saturation is rare, so the few judged samples may not show what it costs.
constexpr double kOutlierMarginDb = 1;
constexpr double kCrossingMarginDb = 3;  // Gains at a crossing cost the CPU a product.
constexpr std::array kKeptShares = {0.7, 0.5, 0.35};
constexpr double kClipMarginDb = 0.3;
constexpr size_t kUnaskedSamples = 128;
constexpr size_t kSamplesPerHeldOut = 4;
constexpr size_t kMaxHeldOut = 64;
constexpr size_t kMinHeldOut = 2;
constexpr double kStandardErrors = 2;

// The mean of the numbers, in standard errors.
double Significance(const std::vector<double>& numbers) {
  const auto count = static_cast<double>(numbers.size());
  double mean = 0;
  double variance = 0;
  for (const double x : numbers) mean += x / count;
  for (const double x : numbers) variance += (x - mean) * (x - mean) / (count - 1);
  return mean == 0 ? 0 : mean / std::sqrt(variance / count);
}

// Whether the error falls by more than chance over all parts, and rises by more than that in none.
bool IsClearlyBetter(const Errors& after, const Errors& before) {
  std::vector<double> overall(before.results[0].of_samples.size());
  for (size_t k = 0; k < before.parts; ++k) {
    const double whole = before.results[k].share + after.results[k].share;
    if (whole == 0) continue;
    std::vector<double> gains;
    for (size_t s = 0; s < overall.size(); ++s) {
      gains.push_back((before.results[k].of_samples[s] - after.results[k].of_samples[s]) / whole);
      overall[s] += gains.back();
    }
    if (Significance(gains) < -kStandardErrors) return false;
  }
  return Significance(overall) > kStandardErrors;
}

}  // namespace

Attempt::Attempt(const Model& model, const Observations& seen, AttemptOptions options)
    : model_(model),
      seen_(seen),
      options_(options),
      results_(model.graph(), model.plan, seen.points),
      samples_(seen.inputs.First(kJudgedSamples)),
      judge_(model.graph(), results_, samples_, options_.threads),
      info_(PlainPositions(model, seen.points)) {
  const bool searches = model.config.for_dpu() && !model.plan.layers.empty();
  if (searches) {
    ChooseTailPositions(model, seen.tails.First(), options_.threads, info_);
    ChooseRamps(model, seen.points, options_.threads, info_);
  }
  errors_ = Measure(judge_, info_);
  if (!searches) return;
  const QuantInfo plain = info_;
  if (model.config.Flag("include_bias_corr")) Offer(Corrected(plain));
  if (!model.config.Flag("include_cle")) return;
  Offer(Equalized(plain, {}));
  if (options_.mends && errors_.WorstDb() < kPoorDb) EqualizeAcrossTheCpu(plain);
  Saturation best;
  const int outliers = static_cast<int>(
      std::min<int64_t>(seen.samples / kSamplesPerOutlier, TensorStatistics::kPeaks - 1));
  if (outliers == 0) return;  // Too few samples to have met the peaks that other data has.
  if (Offer(Equalized(plain, {outliers}), kOutlierMarginDb)) best.outliers = outliers;
  if (!HasLargeMaps(seen.points)) return;
  for (const double share : kKeptShares) {
    best.kept_share = share;
    if (!Offer(Equalized(plain, best), kClipMarginDb)) break;
  }
}

QuantInfo Attempt::Corrected(QuantInfo info) const {
  if (model_.config.Flag("include_bias_corr")) AddInputStatistics(model_, seen_.points, info);
  return info;
}

QuantInfo Attempt::Equalized(const QuantInfo& plain, Saturation saturation) const {
  QuantInfo info = Equalize(model_, seen_.points, plain, saturation, crossings_);
  ChooseRamps(model_, seen_.points, options_.threads, info);
  return Corrected(std::move(info));
}

Errors Attempt::Measure(const Judge& judge, const QuantInfo& info) const {
  return judge.Measure(Quantized(model_, info).ExcerptOf(results_.ops));
}

bool Attempt::Offer(QuantInfo candidate, double margin_db) {
  Errors errors = Measure(judge_, candidate);
  if (!(errors.SnrDb() > errors_.SnrDb() + margin_db)) return false;
  candidate.check = std::move(info_.check);
  errors_ = std::move(errors);
  info_ = std::move(candidate);
  return true;
}

void Attempt::EqualizeAcrossTheCpu(const QuantInfo& plain) {
  crossings_ = UnevenCrossings(model_.plan, seen_.points);
  if (crossings_.empty()) return;
  QuantInfo candidate = Equalized(plain, {});
  Errors errors = Measure(judge_, candidate);
  if (errors.WorstDb() < errors_.WorstDb() + kCrossingMarginDb) return crossings_.clear();
  const std::set<size_t> uneven = ScaledCrossings(model_.plan, candidate);
  if (!uneven.empty()) {
    candidate.check.repairs.push_back(fmt::format(
        "the CPU scales each channel of {}{}, as their sizes are too far apart for one range; the "
        "worst result rises from {:.1f} to {:.1f} dB",
        Where(*model_.plan.points[*uneven.begin()].tensor),
        uneven.size() > 1 ? fmt::format(" and of {} more tensors", uneven.size() - 1) : "",
        errors_.WorstDb(), errors.WorstDb()));
  }
  errors_ = std::move(errors);
  info_ = std::move(candidate);
}

void Attempt::Finetune(const ProgressReport& progress) {
  info_.finetuned = true;
  FinetuneOn(seen_.inputs.First(), progress);
}

void Attempt::FinetuneIfPoor(const ProgressReport& progress) {
  std::vector<const Sample*> samples = seen_.inputs.First(kUnaskedSamples);
  if (options_.mends && IsSmall(model_) && std::ssize(samples) >= kSamplesForMore &&
      errors_.WorstDb() < kPoorDb)
    FinetuneOn(std::move(samples), progress);
}

void Attempt::FinetuneOn(std::vector<const Sample*> fitted, const ProgressReport& progress) {
  const size_t count = std::min(fitted.size() / kSamplesPerHeldOut, kMaxHeldOut);
  if (count < kMinHeldOut) {
    info_.check.tuning =
        fmt::format("Fine-tuning was left out: it takes {} different samples to judge it.",
                    kMinHeldOut * kSamplesPerHeldOut);
    return;
  }
  const std::vector<const Sample*> held_out = seen_.inputs.First(count);
  fitted.erase(fitted.begin(), fitted.begin() + std::ssize(held_out));
  QuantInfo tuned = quantizer::Finetune(model_, info_, fitted, options_.threads, progress);
  const Judge judge(model_.graph(), results_, held_out, options_.threads);
  const Errors before = Measure(judge, info_);
  Errors after = Measure(judge, tuned);
  const bool better = IsClearlyBetter(after, before);
  const std::string verdict = fmt::format(
      "Fine-tuning gives {:.1f} dB in place of {:.1f} on {} samples that it was not fitted to, {}.",
      after.SnrDb(), before.SnrDb(), count,
      better ? "and is kept" : "which is no clear gain, so it is dropped");
  if (better) {
    info_ = std::move(tuned);
    errors_ = std::move(after);
    samples_ = held_out;
  }
  info_.check.tuning = verdict;
}

Restructured::Restructured(const xir::Graph& float_graph, const Model& earlier,
                           const Observations& observed, Structure structure, int threads)
    : model(float_graph, earlier.config, std::move(structure)),
      seen(ObserveAgain(model, earlier, observed, threads)) {}

OtherAttempt::OtherAttempt(const xir::Graph& float_graph, const Attempt& earlier,
                           Structure structure)
    : Restructured(float_graph, earlier.model(), earlier.seen(), std::move(structure),
                   earlier.options().threads),
      attempt(model, seen, earlier.options()) {}

}  // namespace dpuforge::quantizer
