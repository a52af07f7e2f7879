#include "quantizer/mend/strays.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "op_registry/registry.h"
#include "quantizer/tune/observer.h"

namespace dpuforge::quantizer {
namespace {

using Samples = std::vector<const Sample*>;

constexpr int kGapOctaves = 2;          // That lie empty between ordinary and stray values.
constexpr float kStrayValueFactor = 8;  // Over the largest ordinary value.
constexpr float kStraySampleFactor = 32;
constexpr size_t kSamplesPerStray = 8;
constexpr size_t kMaxMarks = 4;  // Different values that stand for "no reading".
constexpr float kLeastNarrowing = 4;

// The first gap above three quarters of the magnitudes, zeros left out.
float GapOf(const Samples& samples, size_t input) {
  std::array<int64_t, 256 + kGapOctaves> counts = {};  // By exponent.
  for (const Sample* sample : samples) {
    for (const uint32_t bits : (*sample)[input].values<uint32_t>()) ++counts[bits >> 23 & 0xFF];
  }
  int64_t rest = std::accumulate(counts.begin() + 1, counts.end(), int64_t{0}) * 3 / 4;
  uint32_t exponent = 1;
  while (exponent < 255 &&
         (rest > 0 || std::ranges::max(std::span(&counts[exponent], kGapOctaves)) > 0))
    rest -= counts[exponent++];
  return std::bit_cast<float>(exponent << 23);
}

// The range of an input's ordinary values, if it has stray ones. Values beyond the gap are signal
// if one channel or one place usually has them, or if they are both common and varied.
std::optional<std::array<float, 2>> OrdinaryRange(const Samples& samples, size_t input,
                                                  float peak) {
  if (peak == 0) return std::nullopt;
  const float gap = GapOf(samples, input);
  if (peak < gap) return std::nullopt;
  const Array& first = (*samples[0])[input];
  std::vector<size_t> by_place(first.elements());
  std::vector<size_t> by_channel(first.shape.back());
  std::set<float> marks;
  size_t touched = 0;
  std::array<float, 2> range = {};
  for (const Sample* sample : samples) {
    bool any = false;
    for (size_t i = 0; const float x : (*sample)[input].values<float>()) {
      if (std::abs(x) < gap) {
        range = {std::min(range[0], x), std::max(range[1], x)};
      } else {
        any = true;
        ++by_place[i];
        ++by_channel[i % by_channel.size()];
        if (marks.size() <= kMaxMarks) marks.insert(x);
      }
      ++i;
    }
    touched += any ? 1 : 0;
  }
  const size_t count = samples.size();
  const float largest = std::max(-range[0], range[1]);
  const bool usual =
      2 * std::ranges::max(by_channel) > count * by_place.size() / by_channel.size() ||
      (count > 2 && 2 * std::ranges::max(by_place) > count);
  const bool rare = touched * kSamplesPerStray <= count;
  const bool marked = marks.size() <= std::clamp<size_t>(touched / 2, 1, kMaxMarks) && touched > 0;
  if (usual || !(rare || marked) || largest == 0 || peak < kStrayValueFactor * largest)
    return std::nullopt;
  return range;
}

float PeakOf(const Observations& seen, const Model& model, size_t point, int skipped = 0) {
  float peak = 0;
  for (int c = 0; c < model.plan.points[point].channels(); ++c)
    peak = std::max(peak, seen.points[point].Peak(c, skipped));
  return peak;
}

// For the results of layers with weights that a few samples take far beyond what the others reach,
// the most that an ordinary sample gives.
std::map<size_t, float> LimitsOfResults(const Model& model, const Observations& seen) {
  const int skipped = static_cast<int>(
      std::min<size_t>(seen.samples / kSamplesPerStray, TensorStatistics::kPeaks - 1));
  std::map<size_t, float> limits;
  for (const Int8Layer& layer : model.plan.layers) {
    const float ordinary = PeakOf(seen, model, layer.output, skipped);
    if (!layer.parameters.empty() && ordinary > 0 &&
        PeakOf(seen, model, layer.output) > kStraySampleFactor * ordinary)
      limits[layer.output] = kLeastNarrowing * ordinary;
  }
  return limits;
}

}  // namespace

std::optional<WithoutStrays> ObserveWithoutStrays(const Model& model, const Observations& seen,
                                                  int threads) {
  const Samples samples = seen.inputs.First();
  const std::vector<Port> ports = SignatureOf(model.graph()).inputs;
  std::vector<std::string> reasons;
  std::map<size_t, std::array<float, 2>> ranges;
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto range = OrdinaryRange(samples, i, seen.input_peaks[i]);
    if (!range) continue;
    ranges[i] = *range;
    reasons.push_back(fmt::format(
        "the range of input '{}' leaves out stray values of size {:.4g}, as all others lie between "
        "{:.4g} and {:.4g}",
        ports[i].name, seen.input_peaks[i], (*range)[0], (*range)[1]));
  }
  const std::map<size_t, float> limits = LimitsOfResults(model, seen);
  if (ranges.empty() && limits.empty()) return std::nullopt;

  Observer observer(model, Observer::Ports::kOfGraph, seen.inputs.Emptied(), threads);
  bool dropped = false;
  for (const Sample* kept : samples) {
    Sample sample = *kept;
    for (const auto& [input, range] : ranges) {
      for (float& x : sample[input].values<float>()) x = std::clamp(x, range[0], range[1]);
    }
    std::vector<Array> outputs;
    Observations one = observer.Look(ViewsOf(sample), outputs);
    const bool stray = std::ranges::any_of(
        limits, [&](const auto& limit) { return PeakOf(one, model, limit.first) > limit.second; });
    dropped |= stray;
    if (!stray) observer.Add(std::move(one));
  }
  if (dropped || ranges.empty()) {
    reasons.push_back(
        fmt::format("the ranges leave out a few stray samples, which take {} over {} times as far "
                    "as the others",
                    Where(*model.plan.points[limits.begin()->first].tensor), kStraySampleFactor));
  }
  Observations& clean = observer.total();
  for (size_t point = 0; clean.samples > 0 && point < model.plan.points.size(); ++point) {
    if (PeakOf(seen, model, point) > kLeastNarrowing * PeakOf(clean, model, point))
      return WithoutStrays{std::move(clean), std::move(reasons)};
  }
  return std::nullopt;
}

}  // namespace dpuforge::quantizer
