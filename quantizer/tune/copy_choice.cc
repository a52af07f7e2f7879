#include "quantizer/tune/copy_choice.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "quantizer/apply/partly_rounded.h"
#include "quantizer/equalize/equalize.h"
#include "quantizer/equalize/trade.h"
#include "quantizer/positions/positions.h"
#include "quantizer/tune/judge.h"

namespace dpuforge::quantizer {
namespace {

constexpr size_t kSamples = 4;
constexpr size_t kFirstLayers = 6;      // With weights. Each is measured by itself.
constexpr double kSavedByCopies = 0.6;  // Of the error of a tensor, when its copies are doubled.
constexpr double kPrice = 0.15;         // The share of the error that a millisecond must save.
// What all copies may add: a share of the model's time, and no more than this.
constexpr double kMostTime = 0.6;
constexpr double kMostMilliseconds = 0.95;

// The points at which the stretches begin and end. After the first layers, each stretch has as many
// layers with weights as all before it.
std::vector<size_t> StretchBounds(const Int8Plan& plan) {
  std::vector<size_t> bounds = {0};
  size_t count = 0;
  size_t next = 0;
  for (const Int8Layer& layer : plan.layers) {
    if (layer.parameters.empty() || count++ != next) continue;
    next += next < kFirstLayers ? 1 : next;
    bounds.push_back(layer.output);
  }
  bounds.push_back(plan.points.size());
  return bounds;
}

// Of each stretch, its share of the error at the outputs, in which each part counts alike. All are
// 0 if there is little error.
std::vector<double> MeasureStretches(const Model& model, const Observations& seen,
                                     const QuantInfo& info, const std::vector<size_t>& bounds,
                                     int threads) {
  const Results results(model.graph(), model.plan, seen.points);
  const Judge judge(model.graph(), results, seen.inputs.First(kSamples), threads);
  const auto measure = [&](size_t begin, size_t end) {
    const auto points = std::span(model.plan.points).subspan(begin, end - begin);
    return judge.Measure(PartlyRounded(model, info, nullptr, points, results.ops));
  };
  std::vector<double> shares(bounds.size() - 1);
  if (measure(0, bounds.back()).WorstDb() >= kPoorDb) return shares;
  std::vector<Errors> errors;
  errors.reserve(shares.size());
  for (size_t s = 0; s < shares.size(); ++s) errors.push_back(measure(bounds[s], bounds[s + 1]));
  for (size_t k = 0; k < results.part_count; ++k) {
    double total = 0;
    for (const Errors& stretch : errors) total += stretch.results[k].share;
    for (size_t s = 0; s < shares.size() && total > 0; ++s)
      shares[s] += errors[s].results[k].share / total / static_cast<double>(results.part_count);
  }
  return shares;
}

// By point. The estimate is good between neighbours, but far too low for the first layers, so it
// only shares out what is measured for a stretch.
std::vector<double> ErrorShares(const Model& model, const Observations& seen, int threads) {
  const QuantInfo info = Equalize(model, seen.points, PlainPositions(model, seen.points), {});
  const std::vector<size_t> bounds = StretchBounds(model.plan);
  std::vector<double> shares = RoundingErrors(model.plan, seen.points, info);
  for (size_t s = 0; const double measured : MeasureStretches(model, seen, info, bounds, threads)) {
    const std::span<double> own = std::span(shares).subspan(bounds[s], bounds[s + 1] - bounds[s]);
    const double estimate = std::accumulate(own.begin(), own.end(), 0.0);
    for (double& share : own) share *= estimate > 0 ? measured / estimate : 0;
    ++s;
  }
  return shares;
}

// Tensors that can have copies, but only together.
struct Candidate {
  std::vector<const Int8Layer*> makers;  // The convolution that names them comes first.
  std::set<const Int8Layer*> touched;    // Those and the readers.
  double share = 0;
};

std::vector<Candidate> CandidatesOf(const Model& model) {
  const Int8Plan& plan = model.plan;
  std::unordered_map<const xir::Op*, const Int8Layer*> layers;  // By their first and last ops.
  for (const Int8Layer& layer : plan.layers)
    layers[&layer.head()] = layers[plan.points[layer.output].tensor] = &layer;
  const auto is_free = [&](const xir::Op* op) {
    const Int8Layer* layer = layers[op];
    return layer != nullptr && IsFreeToMove(model, plan.points[layer->output]) &&
           !KeepsWeights(model, *layer);
  };
  std::vector<Candidate> candidates;
  std::unordered_set<const xir::Op*> taken;
  for (const Int8Layer& layer : plan.layers) {
    if (taken.contains(&layer.head())) continue;
    const std::vector<xir::Op*> ops = CopiedOps(*layer.ops.head, 2);
    taken.insert(ops.begin(), ops.end());
    if (ops.empty() || !std::ranges::all_of(ops, [&](const xir::Op* op) {
          return is_free(op) && std::ranges::all_of(op->users(), is_free);
        }))
      continue;
    Candidate& candidate = candidates.emplace_back();
    for (const xir::Op* op : ops) {
      if (&layers[op]->head() == op) candidate.makers.push_back(layers[op]);
      candidate.touched.insert(layers[op]);
      for (const xir::Op* user : op->users()) candidate.touched.insert(layers[user]);
    }
  }
  return candidates;
}

// Doubles the copies where that pays best, for as long as it pays.
class CopyChoice {
 public:
  explicit CopyChoice(const Int8Plan& plan)
      : counts_(plan.points.size(), 1),
        time_left_(std::min(kMostTime * MillisecondsOf(plan), kMostMilliseconds)) {}

  Copies Choose(std::vector<Candidate> candidates) {
    Copies copies;
    for (double error = 1; !candidates.empty();) {
      const auto worth = [&](const Candidate& candidate) {
        const double added = AddedTime(candidate);
        return added <= time_left_ ? kSavedByCopies * candidate.share / error / added : 0;
      };
      const auto best = std::ranges::max_element(candidates, {}, worth);
      if (!(worth(*best) > kPrice)) break;
      time_left_ -= AddedTime(*best);
      error -= kSavedByCopies * best->share;
      best->share *= 1 - kSavedByCopies;
      for (const Int8Layer* maker : best->makers) counts_[maker->output] *= 2;
      const Int8Layer& first = *best->makers[0];
      copies[first.head().name()] = counts_[first.output];
      if (CopiedOps(*first.ops.head, 2 * counts_[first.output]).empty()) candidates.erase(best);
    }
    return copies;
  }

 private:
  [[nodiscard]] double AddedTime(const Candidate& candidate) const {
    const auto doubled = [&](size_t point) {
      return counts_[point] *
             (std::ranges::count(candidate.makers, point, &Int8Layer::output) > 0 ? 2 : 1);
    };
    double added = 0;
    for (const Int8Layer* layer : candidate.touched) {
      added += MillisecondsOf(*layer, doubled(layer->inputs[0]), doubled(layer->output)) -
               MillisecondsOf(*layer, counts_[layer->inputs[0]], counts_[layer->output]);
    }
    return std::max(added, 1e-6);
  }

  std::vector<int> counts_;  // By point.
  double time_left_;
};

}  // namespace

Copies ChooseCopies(const Model& model, const Observations& seen, int threads) {
  if (!IsSmall(model) || seen.samples < kSamplesForMore || model.prepared.had_scales ||
      !model.config.Flag("include_cle"))
    return {};
  std::vector<Candidate> candidates = CandidatesOf(model);
  if (candidates.empty()) return {};
  const std::vector<double> shares = ErrorShares(model, seen, threads);
  for (Candidate& candidate : candidates) {
    for (const Int8Layer* maker : candidate.makers) candidate.share += shares[maker->output];
  }
  return CopyChoice(model.plan).Choose(std::move(candidates));
}

}  // namespace dpuforge::quantizer
