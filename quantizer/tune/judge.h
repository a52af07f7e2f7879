// Measures how far a model's results are from the float model's.
#pragma once

#include <functional>
#include <vector>

#include "quantizer/statistics/observations.h"
#include "quantizer/tune/results.h"

namespace dpuforge::quantizer {

inline constexpr double kExactDb = 120;

// The signal-to-noise ratio at which the noise is that share of the signal, within `kExactDb`.
[[nodiscard]] double DecibelsOf(double share);

// Of one result. If its channels differ widely in size, that of the worst size.
struct Miss {
  double share = 0;  // The squared error over the variance.
  // The same, but values that hardly vary about their mean are not held to that little.
  double lenient_share = 0;
  double equal = 0;                     // The share of the values that are exactly right.
  std::vector<double> of_samples = {};  // They add up to `share`.
};

struct Errors {
  std::vector<Miss> results;
  size_t parts;  // The first results, which the three functions cover.

  [[nodiscard]] double Sum() const;
  // The mean over the parts, so that none counts for more than another.
  [[nodiscard]] double SnrDb() const;
  [[nodiscard]] double WorstDb() const;
};

class Judge {
 public:
  // `reference` is an excerpt, and the samples, which must outlive the judge, are its inputs.
  Judge(xir::Graph reference, std::vector<const Sample*> samples, int threads);
  // The reference is the excerpt of the graph's inputs and `results.ops`.
  Judge(const xir::Graph& graph, const Results& results, std::vector<const Sample*> samples,
        int threads);

  // `candidate` has the ports of the reference. `change` may alter each sample first.
  [[nodiscard]] Errors Measure(xir::Graph candidate,
                               const std::function<void(Sample&)>& change = {}) const;

 private:
  // The channels of one result that are about one size.
  struct Band {
    double energy;  // About the mean.
    double lenient_energy;
  };
  struct Scale {
    std::vector<size_t> band_of;  // As in `Results`.
    std::vector<Band> bands;
  };

  void Expect(xir::Graph reference, const std::vector<std::vector<size_t>>& bands);
  [[nodiscard]] Scale ScaleOf(size_t result, const std::vector<size_t>& band_of) const;

  std::vector<const Sample*> samples_;
  int threads_;
  size_t parts_ = 0;
  std::vector<Sample> expected_;
  std::vector<Scale> scales_;
};

}  // namespace dpuforge::quantizer
