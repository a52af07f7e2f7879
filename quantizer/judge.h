// Measures how far a model's results are from the float model's.
#pragma once

#include <functional>
#include <vector>

#include "quantizer/excerpt.h"
#include "quantizer/observations.h"
#include "quantizer/plan.h"

namespace dpuforge::quantizer {

// The float outputs, with a final concat taken apart: scores must not drown beside boxes.
[[nodiscard]] Ops ResultsOf(const xir::Graph& graph, const Plan& plan);

// For each result, its squared error as a share of its variance.
struct Errors {
  std::vector<double> shares;

  [[nodiscard]] double Sum() const;
  // The mean over the results, so that none counts for more than another.
  [[nodiscard]] double SnrDb() const;
};

class Judge {
 public:
  // `reference` is an excerpt, and the samples, which must outlive the judge, are its inputs.
  Judge(xir::Graph reference, std::vector<const Sample*> samples, int threads);

  // `candidate` has the ports of the reference. `change` may alter each sample first.
  [[nodiscard]] Errors Measure(xir::Graph candidate,
                               const std::function<void(Sample&)>& change = {}) const;

 private:
  std::vector<const Sample*> samples_;
  int threads_;
  std::vector<Sample> expected_;
  std::vector<double> energies_;  // About the mean.
};

}  // namespace dpuforge::quantizer
