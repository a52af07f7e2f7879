#include "quantizer/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "runtime/session.h"

namespace dpuforge::quantizer {
namespace {

constexpr double kNoError = 1e-12;
constexpr double kLeastVariance =
    1e-6;  // Of the mean square, for a result that is nearly constant.

// Values that the float model itself cannot give are left out.
template <class Term>
double SumOver(const Array& expected, const Term& term) {
  double sum = 0;
  const std::span<const float> values = expected.values<float>();
  for (size_t i = 0; expected.type == xir::kFloat32 && i < values.size(); ++i)
    sum += std::isfinite(values[i]) ? term(double{values[i]}, i) : 0;
  return sum;
}

}  // namespace

Ops ResultsOf(const xir::Graph& graph, const Plan& plan) {
  std::unordered_set<const xir::Op*> layers;
  for (const Layer& layer : plan.layers) layers.insert(layer.ops.head);
  std::unordered_set<const xir::Op*> seen;
  Ops results;
  for (Ops open = OutputsOf(graph); !open.empty();) {
    const xir::Op* op = open.back();
    open.pop_back();
    if (!seen.insert(op).second || IsConstant(*op)) continue;
    const bool selects = op->data_type() != xir::kFloat32;  // Such as an argmax.
    if (selects || op->type() == "reshape" || op->type() == "transpose" ||
        (op->type() == "concat" && !layers.contains(op))) {
      std::ranges::copy(op->producers(), std::back_inserter(open));
    } else {
      results.push_back(op);
    }
  }
  return results.empty() ? OutputsOf(graph) : results;
}

double Errors::Sum() const { return std::accumulate(shares.begin(), shares.end(), 0.0); }

double Errors::SnrDb() const {
  double sum = 0;
  for (const double share : shares) sum -= 10 * std::log10(std::max(share, kNoError));
  return sum / static_cast<double>(shares.size());
}

Judge::Judge(xir::Graph reference, std::vector<const Sample*> samples, int threads)
    : samples_(std::move(samples)), threads_(threads) {
  Session session(std::move(reference), {.threads = threads});
  for (const Sample* sample : samples_) expected_.push_back(session.Run(ViewsOf(*sample)));
  for (size_t k = 0; k < session.signature().outputs.size(); ++k) {
    double count = 0;
    double sum = 0;
    double squares = 0;
    for (const Sample& results : expected_) {
      count += static_cast<double>(results[k].elements());
      sum += SumOver(results[k], [](double x, size_t) { return x; });
      squares += SumOver(results[k], [](double x, size_t) { return x * x; });
    }
    energies_.push_back(std::max(squares - sum * sum / count, kLeastVariance * squares));
  }
}

Errors Judge::Measure(xir::Graph candidate, const std::function<void(Sample&)>& change) const {
  Session session(std::move(candidate), {.threads = threads_});
  Errors errors = {std::vector<double>(energies_.size())};
  std::vector<Array> results;
  for (size_t s = 0; s < samples_.size(); ++s) {
    Sample changed;
    if (change) change(changed = *samples_[s]);
    session.RunInto(ViewsOf(change ? changed : *samples_[s]), results);
    for (size_t k = 0; k < results.size(); ++k) {
      const std::span<const float> actual = results[k].values<float>();
      const double noise = SumOver(expected_[s][k], [&](double x, size_t i) {
        const double miss = std::isfinite(actual[i]) ? actual[i] - x : x;
        return miss * miss;
      });
      errors.shares[k] += energies_[k] > 0 ? noise / energies_[k] : 0;
    }
  }
  return errors;
}

}  // namespace dpuforge::quantizer
