#include "quantizer/positions/ranges.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dpuforge::quantizer {
namespace {

using Bins = std::vector<Histogram::Bin>;

double CountOf(const Bins& bins) {
  return std::accumulate(bins.begin(), bins.end(), 0.0,
                         [](double sum, const Histogram::Bin& bin) { return sum + bin.count; });
}

float Quantile(const Bins& bins, double share) {
  double rest = share * CountOf(bins);
  for (const Histogram::Bin& bin : bins) {
    rest -= bin.count;
    if (rest <= 0 || &bin == &bins.back()) return static_cast<float>(bin.centre);
  }
  return 0;
}

float Mean(const Bins& bins) {
  double sum = 0;
  for (const Histogram::Bin& bin : bins) sum += bin.centre * bin.count;
  return static_cast<float>(sum / CountOf(bins));
}

Bins Magnitudes(Bins bins) {
  for (Histogram::Bin& bin : bins) bin.centre = std::abs(bin.centre);
  std::ranges::sort(bins, {}, &Histogram::Bin::centre);
  return bins;
}

Range Limited(const Histogram& values, float magnitude) {
  return {std::max(values.min(), -magnitude), std::min(values.max(), magnitude)};
}

// Between the magnitudes, with those past `limit` saturated, and the same spread evenly within each
// of `levels` steps. Zeros are exact on any grid, and left out.
double Divergence(const Bins& magnitudes, double limit, int levels) {
  struct Level {
    double count = 0;
    double width = 0;
  };
  std::vector<Level> grid(levels);
  const auto level = [&](const Histogram::Bin& bin) -> Level& {
    return grid[std::min(static_cast<int>(bin.centre / limit * levels), levels - 1)];
  };
  Bins kept;
  double saturated = 0;
  for (const Histogram::Bin& bin : magnitudes) {
    if (bin.centre > limit) saturated += bin.count;
    if (bin.centre > limit || bin.width == 0) continue;
    kept.push_back(bin);
    level(bin).count += bin.count;
    level(bin).width += bin.width;
  }
  if (kept.empty()) return INFINITY;
  const double inside = CountOf(kept);
  kept.back().count += saturated;
  double sum = 0;
  for (const Histogram::Bin& bin : kept) {
    const double real = bin.count / (inside + saturated);
    sum += real * std::log(real / (level(bin).count * bin.width / level(bin).width / inside));
  }
  return sum;
}

// The limit on the magnitudes with the least cost, down to a sixteenth of the largest.
template <class Cost>
Range Cheapest(const Histogram& values, const Cost& cost) {
  constexpr int kTrials = 64;
  const float largest = std::max(-values.min(), values.max());
  float best = largest;
  double least = INFINITY;
  for (int trial = 0; largest > 0 && trial <= kTrials; ++trial) {
    const float limit = largest * std::exp2(-4.0F * static_cast<float>(trial) / kTrials);
    const double paid = cost(limit);
    if (paid < least) best = limit;
    least = std::min(least, paid);
  }
  return Limited(values, best);
}

}  // namespace

Range RangeOf(const Histogram& values, const Scheme& scheme) {
  const Bins bins = values.bins();
  const std::pair<double, double> levels = scheme.levels();
  if (scheme.method == "percentile") {
    const double share = scheme.percentage / 100;
    if (scheme.symmetry) return Limited(values, Quantile(Magnitudes(bins), share));
    return {std::min(Quantile(bins, 1 - share), 0.0F), std::max(Quantile(bins, share), 0.0F)};
  }
  if (scheme.method == "entropy") {
    const Bins magnitudes = Magnitudes(bins);
    return Cheapest(values, [&](float limit) {
      return Divergence(magnitudes, limit, static_cast<int>(std::min(levels.second + 1, 0x1p16)));
    });
  }
  if (scheme.method != "mse" && scheme.method != "diffs") return {values.min(), values.max()};
  return Cheapest(values, [&](float limit) {
    const Grid grid(Limited(values, limit), scheme);
    return SquaredError(bins, grid.step, (levels.first - grid.zero) * grid.step,
                        (levels.second - grid.zero) * grid.step);
  });
}

Range RangeOf(const TensorStatistics& statistics, const Scheme& scheme) {
  if (scheme.method == "moving_average") return statistics.moving_average();
  const std::string& combination = scheme.calib_statistic_method;
  const Histogram& all = statistics.histogram();
  const Range range = combination == "max" && scheme.method == "diffs" ? Range{all.min(), all.max()}
                                                                       : RangeOf(all, scheme);
  if (!scheme.combines_extremes()) return range;
  const auto combined = [&](bool high) {
    const Bins extremes = statistics.extremes(high).bins();
    return combination == "mean" ? Mean(extremes) : Quantile(extremes, 0.5);
  };
  return {std::max(range[0], combined(false)), std::min(range[1], combined(true))};
}

Grid::Grid(const Range& range, const Scheme& scheme) {
  const auto [lowest, highest] = scheme.levels();
  const double middle = scheme.is_signed ? 0 : (highest + 1) / 2;
  const double wanted = scheme.symmetry
                            ? std::max(range[0] / (lowest - middle), range[1] / (highest - middle))
                            : (double{range[1]} - range[0]) / (highest - lowest);
  if (std::isnormal(static_cast<float>(wanted)))
    step = static_cast<float>(
        scheme.scale_type == "float" ? wanted : std::exp2(std::ceil(std::log2(wanted))));
  zero = static_cast<float>(
      scheme.symmetry ? middle
                      : std::clamp(lowest - std::nearbyint(range[0] / step), lowest, highest));
}

}  // namespace dpuforge::quantizer
