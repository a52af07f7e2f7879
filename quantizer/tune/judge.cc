#include "quantizer/tune/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/session.h"

namespace dpuforge::quantizer {
namespace {

// The least variance that is assumed, as a share of the mean square.
constexpr double kLeastVariance = 1e-6;
constexpr double kLenientVariance = 1e-2;
constexpr double kEnoughValues = 8;  // To tell a variance.

struct Moments {
  [[nodiscard]] double Energy() const {
    return count > 0 ? std::max(squares - sum * sum / count, 0.0) : 0;
  }

  double count = 0;
  double sum = 0;
  double squares = 0;
};

// Calls `visit(channel, expected, actual)` for each value that the float model can give.
template <class Visit>
void ForEachPair(const Array& expected, const Array& actual, size_t channels, const Visit& visit) {
  DispatchType(expected.type, [&]<class T>(T) {
    const std::span<const T> ours = actual.values<T>();
    for (size_t i = 0, c = 0; const double x : expected.values<T>()) {
      if (std::isfinite(x)) visit(c, x, static_cast<double>(ours[i]));
      ++i;
      c = c + 1 < channels ? c + 1 : 0;
    }
  });
}

}  // namespace

double DecibelsOf(double share) { return std::clamp(-10 * std::log10(share), -kExactDb, kExactDb); }

double Errors::Sum() const {
  double sum = 0;
  for (size_t k = 0; k < parts; ++k) sum += results[k].share;
  return sum;
}

double Errors::SnrDb() const {
  double sum = 0;
  for (size_t k = 0; k < parts; ++k) sum += DecibelsOf(results[k].share);
  return sum / static_cast<double>(parts);
}

double Errors::WorstDb() const {
  return DecibelsOf(std::ranges::max(std::span(results).first(parts), {}, &Miss::share).share);
}

Judge::Judge(xir::Graph reference, std::vector<const Sample*> samples, int threads)
    : samples_(std::move(samples)), threads_(threads), parts_(OutputsOf(reference).size()) {
  Expect(std::move(reference), std::vector(parts_, std::vector<size_t>(1)));
}

Judge::Judge(const xir::Graph& graph, const Results& results, std::vector<const Sample*> samples,
             int threads)
    : samples_(std::move(samples)), threads_(threads), parts_(results.part_count) {
  Expect(Excerpt(InputsOf(graph), results.ops), results.bands);
}

void Judge::Expect(xir::Graph reference, const std::vector<std::vector<size_t>>& bands) {
  Session session(std::move(reference), {.backend = "host", .threads = threads_});
  for (const Sample* sample : samples_) expected_.push_back(session.Run(ViewsOf(*sample)));
  for (size_t k = 0; k < bands.size(); ++k) scales_.push_back(ScaleOf(k, bands[k]));
}

Judge::Scale Judge::ScaleOf(size_t result, const std::vector<size_t>& band_of) const {
  std::vector<Moments> bands(std::ranges::max(band_of) + 1);
  for (const Sample& sample : expected_) {
    ForEachPair(sample[result], sample[result], band_of.size(), [&](size_t c, double x, double) {
      Moments& band = bands[band_of[c]];
      band = {band.count + 1, band.sum + x, band.squares + x * x};
    });
  }
  Scale scale = {band_of, {}};
  for (const Moments& band : bands) {
    const double lenient = std::max(band.Energy(), kLenientVariance * band.squares);
    const double strict = std::max(band.Energy(), kLeastVariance * band.squares);
    scale.bands.push_back({band.count >= kEnoughValues ? strict : lenient, lenient});
  }
  return scale;
}

Errors Judge::Measure(xir::Graph candidate, const std::function<void(Sample&)>& change) const {
  Session session(std::move(candidate), {.backend = "host", .threads = threads_});
  Errors errors = {std::vector<Miss>(scales_.size()), parts_};
  std::vector<std::vector<std::vector<double>>> noises;  // By result, band and sample.
  noises.reserve(scales_.size());
  for (const Scale& scale : scales_)
    noises.emplace_back(scale.bands.size(), std::vector<double>(samples_.size()));
  std::vector<Array> results;
  for (size_t s = 0; s < samples_.size(); ++s) {
    Sample changed;
    if (change) change(changed = *samples_[s]);
    session.RunInto(ViewsOf(change ? changed : *samples_[s]), results);
    for (size_t k = 0; k < results.size(); ++k) {
      const std::vector<size_t>& band_of = scales_[k].band_of;
      std::vector<double> sums(band_of.size());
      int64_t equal = 0;
      ForEachPair(expected_[s][k], results[k], sums.size(), [&](size_t c, double x, double ours) {
        const double miss = std::isfinite(ours) ? ours - x : x;
        sums[c] += miss * miss;
        equal += ours == x ? 1 : 0;
      });
      for (size_t c = 0; c < sums.size(); ++c) noises[k][band_of[c]][s] += sums[c];
      errors.results[k].equal += static_cast<double>(equal);
    }
  }
  for (size_t k = 0; k < scales_.size(); ++k) {
    Miss& miss = errors.results[k];
    miss.equal /= static_cast<double>(expected_[0][k].elements() * std::ssize(samples_));
    miss.of_samples.resize(samples_.size());
    for (size_t b = 0; const Band& band : scales_[k].bands) {
      std::vector<double>& of_samples = noises[k][b++];
      const double noise = std::accumulate(of_samples.begin(), of_samples.end(), 0.0);
      if (band.energy == 0) continue;  // All is zero, so there is nothing to set the noise against.
      miss.lenient_share = std::max(miss.lenient_share, noise / band.lenient_energy);
      if (noise / band.energy <= miss.share) continue;
      miss.share = noise / band.energy;
      for (double& part : of_samples) part /= band.energy;
      miss.of_samples = std::move(of_samples);
    }
  }
  return errors;
}

}  // namespace dpuforge::quantizer
