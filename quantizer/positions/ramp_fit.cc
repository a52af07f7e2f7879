#include "quantizer/positions/ramp_fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/interrupt.h"
#include "base/vectorised.h"
#include "dpu/limits.h"
#include "op_registry/int8/int8_registry.h"
#include "quantizer/prepare/curves.h"

namespace dpuforge::quantizer {
namespace {

using Values = Profile::Values;
constexpr int kNodes = Profile::kNodes;
constexpr float kLevels = 1 << kLevelPosition;

// A coarser grid for the slopes would fail small channels, and a finer one changes no level by 1.
constexpr int kLeastShift = 3;
constexpr int kMostShift = 6;
constexpr double kMeanWeight = 3;  // An error in a channel's mean adds up in the next layer.
constexpr float kLeastPrior = 0.005F;
constexpr float kPriorValues = 8;
constexpr int kSteps = 6;

// Where the search starts, in widths of the one ramp that comes closest.
constexpr std::array<std::array<double, kMaxRamps>, kMaxRamps> kWidths = {
    {{1}, {1.47, 0.63}, {1.9, 0.42, 1}, {2.3, 1.6, 0.42, 0.92}}};

// The slope of each ramp, for true values, and then its offset.
using Unknowns = std::array<double, size_t{2} * kMaxRamps>;

[[gnu::always_inline]] inline double Dot(const Values& a, const Values& b) {
  std::array<float, 8> sums = {};
  for (size_t i = 0; i < kNodes; i += sums.size()) {
    for (size_t k = 0; k < sums.size(); ++k) sums[k] += a[i + k] * b[i + k];
  }
  return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
}

// The weighted least squares of one channel, solved by damped Gauss-Newton steps.
class ChannelFit {
 public:
  // The input is rounded to `step`, and a slope to `slope_step`.
  ChannelFit(RampKind kind, int count, const Values& curve, const Values& counts, double step,
             double slope_step)
      : count_(count), lowest_(static_cast<float>(kind.lowest_level())), slope_step_(slope_step) {
    const Values& nodes = Profile::Nodes();
    const auto range = static_cast<float>(INT8_MAX * step);
    const float seen = std::accumulate(counts.begin(), counts.end(), 0.0F);
    const auto in_range = [&](int i) {
      return std::abs(nodes[i < kNodes / 2 ? i + 1 : i - 1]) < range;
    };
    float reached = 1;
    for (int i = 0; i < kNodes; ++i) reached += in_range(i) ? 1 : 0;
    const float prior = (kLeastPrior * seen + kPriorValues) / reached;
    for (int i = 0; i < kNodes; ++i) {
      const float around = counts[std::max(i - 1, 0)] + counts[std::min(i + 1, kNodes - 1)];
      roots_[i] = std::sqrt((0.75F * counts[i] + 0.125F * around + (in_range(i) ? prior : 0)) /
                            (seen + prior * reached));
      x_[i] = std::clamp(nodes[i], -range, range);
      const float factor = kind.gates ? x_[i] : 1;
      // The ramps can make up for saturation on the flat side, but not on the steep one.
      const float level = curve[i] * kLevels / (kind.gates ? std::max(x_[i], nodes[i]) : 1);
      factors_[i] = roots_[i] * factor / kLevels;
      levels_[i] = std::min<float>(level, INT8_MAX);
    }
  }

  // Returns the error that is left.
  double Improve(Unknowns& unknowns, int steps) {
    Limit(unknowns);
    State state = StateOf(unknowns);
    for (double damping = 0.01; steps > 0; --steps) {
      Unknowns next = Step(unknowns, state, damping);
      Limit(next);
      const State trial = StateOf(next);
      const bool better = trial.error < state.error;
      damping *= better ? 0.2 : 20;
      if (!better) continue;
      unknowns = next;
      state = trial;
    }
    return state.error;
  }

  // One unknown at a time, the weightiest first, and the others make up for it.
  double Round(Unknowns& unknowns) {
    double error = 0;
    for (const int part : {0, 1}) {
      for (int j = 2 * count_ - 2 + part; j >= 0; j -= 2) {
        const double step = part == 0 ? slope_step_ : 1;
        unknowns[j] = std::nearbyint(unknowns[j] / step) * step;
        settled_[j] = true;
        error = Improve(unknowns, j == 1 ? 0 : 1);
      }
    }
    return error;
  }

 private:
  struct State {
    Values misses;
    std::array<Values, kMaxRamps> rising;  // 1 where a ramp is not at a limit.
    double error;
  };

  void Limit(Unknowns& unknowns) const {
    for (int j = 0; j < 2 * count_; j += 2) {
      unknowns[j] = std::clamp(unknowns[j], 0.0, INT8_MAX * slope_step_);
      unknowns[j + 1] = std::clamp<double>(unknowns[j + 1], INT8_MIN, INT8_MAX);
    }
  }

  [[nodiscard]] DPUFORGE_VECTORISED State StateOf(const Unknowns& unknowns) const {
    State state;
    Values mean = {};
    for (size_t k = 0; std::cmp_less(k, count_); ++k) {
      const auto slope = static_cast<float>(unknowns[2 * k]);
      const auto offset = static_cast<float>(unknowns[2 * k + 1]);
      const float share = k == 0 ? 1 : 0.5F;
      const float lowest = lowest_;
      for (int i = 0; i < kNodes; ++i) {
        const float line = slope * x_[i] + offset;
        const float level = std::min(std::max(line, lowest), float{INT8_MAX});
        state.rising[k][i] = line == level ? 1 : 0;
        // Every other mean is a tie, which is rounded up.
        const float tie = level != mean[i] ? (1 - share) / 2 : 0;
        mean[i] += share * (level - mean[i]) + tie;
      }
    }
    for (int i = 0; i < kNodes; ++i) state.misses[i] = factors_[i] * (mean[i] - levels_[i]);
    const double drift = Dot(state.misses, roots_);
    state.error = Dot(state.misses, state.misses) + kMeanWeight * drift * drift;
    return state;
  }

  [[nodiscard]] DPUFORGE_VECTORISED Unknowns Step(Unknowns unknowns, const State& state,
                                                  double damping) const {
    const int size = 2 * count_;
    std::array<Values, std::tuple_size_v<Unknowns>> effects;
    Unknowns drifts = {};
    std::array<Unknowns, std::tuple_size_v<Unknowns>> matrix = {};
    Unknowns moves = {};
    const double drift = Dot(state.misses, roots_);
    for (int j = 0; j < size; ++j) {
      const float share =
          settled_[j] ? 0 : 1.0F / static_cast<float>(1 << (count_ - std::max(j / 2, 1)));
      for (int i = 0; i < kNodes; ++i)
        effects[j][i] = share * factors_[i] * state.rising[j / 2][i] * (j % 2 == 0 ? x_[i] : 1);
      drifts[j] = Dot(effects[j], roots_);
      for (int k = 0; k <= j; ++k)
        matrix[j][k] = matrix[k][j] =
            Dot(effects[j], effects[k]) + kMeanWeight * drifts[j] * drifts[k];
      matrix[j][j] = matrix[j][j] > 0 ? matrix[j][j] * (1 + damping) : 1;
      moves[j] = -Dot(effects[j], state.misses) - kMeanWeight * drifts[j] * drift;
    }
    for (int j = 0; j < size; ++j) {  // The matrix is positive definite, so it needs no pivots.
      for (int row = j + 1; row < size; ++row) {
        const double factor = matrix[row][j] / matrix[j][j];
        for (int k = j + 1; k < size; ++k) matrix[row][k] -= factor * matrix[j][k];
        moves[row] -= factor * moves[j];
      }
    }
    for (int j = size - 1; j >= 0; --j) {
      for (int k = j + 1; k < size; ++k) moves[j] -= matrix[j][k] * moves[k];
      moves[j] /= matrix[j][j];
      unknowns[j] += moves[j];
    }
    return unknowns;
  }

  int count_;
  float lowest_;
  double slope_step_;
  Values roots_ = {};  // Of the nodes' weights.
  Values x_ = {};
  Values factors_ = {};  // From a miss in levels to a weighted one in the result.
  Values levels_ = {};   // That would be exact.
  std::array<bool, std::tuple_size_v<Unknowns>> settled_ = {};
};

Values CurveAtNodes(const xir::Op& op, float shift = 0) {
  Values values = Profile::Nodes();
  for (float& x : values) x += shift;
  std::ranges::copy(ValuesOf(op, values), values.begin());
  return values;
}

}  // namespace

RampFit FitRamps(const xir::Op& op, int count, const Profile& profile, std::span<const float> gains,
                 int position) {
  const Curve& curve = *CurveOf(op);
  const Values values = CurveAtNodes(op);
  const double rise = (kLevels - static_cast<float>(curve.kind.lowest_level())) / 2;
  Unknowns start = {};
  double steepest = 0;
  for (size_t k = 0; std::cmp_less(k, count); ++k) {
    start[2 * k] = rise / (curve.width * kWidths[count - 1][k]);
    start[2 * k + 1] = kLevels - rise;
    steepest = std::max(steepest, start[2 * k]);
  }
  ChannelFit(curve.kind, count, values, {}, 2 * curve.reach / INT8_MAX, 1)
      .Improve(start, 4 * kSteps);

  const double step = std::ldexp(1.0, -position);
  const double most = 1.25 * steepest * step / std::ranges::min(gains);  // In levels for each step.
  const int shift = std::clamp(std::ilogb(INT8_MAX / most), kLeastShift, kMostShift);
  const double slope_step = std::ldexp(1.0, position - shift);
  const size_t channels = gains.size();
  RampFit fit = {{std::vector<float>(count * channels), std::vector<float>(count * channels)}, {}};
  Unknowns unknowns = {};
  Values before = {};
  for (size_t c = 0; c < channels; ++c) {
    CheckInterrupt();
    const Values counts = profile.Counts(static_cast<int>(c));
    if (c > 0 && counts == before && gains[c] == gains[c - 1]) {
      fit.errors.push_back(fit.errors.back());
    } else {
      ChannelFit channel(curve.kind, count, values, counts, step / gains[c], slope_step * gains[c]);
      channel.Improve(unknowns = start, kSteps);
      fit.errors.push_back(channel.Round(unknowns));
    }
    before = counts;
    for (size_t k = 0; std::cmp_less(k, count); ++k) {
      fit.ramps.slopes[k * channels + c] =
          static_cast<float>(std::nearbyint(unknowns[2 * k] / gains[c] / slope_step) * slope_step);
      fit.ramps.offsets[k * channels + c] = static_cast<float>(unknowns[2 * k + 1]);
    }
  }
  return fit;
}

Ramps LegalRamps(Ramps ramps, int position) {
  float steepest = 0;
  for (const float slope : ramps.slopes) steepest = std::max(steepest, std::abs(slope));
  const int fitting =
      std::clamp(std::ilogb(INT8_MAX / double{steepest}), -position, dpu::kMaxConvShift - position);
  const double scale = std::ldexp(1.0, fitting);
  for (float& slope : ramps.slopes) slope = static_cast<float>(dpu::Quantize(slope, scale) / scale);
  for (float& offset : ramps.offsets) offset = dpu::Quantize(offset, 1);
  return ramps;
}

std::vector<double> MeanSquareSlopes(const xir::Op& op, const Profile& profile, int channels) {
  constexpr float kNudge = 1.0F / 16;
  const Values below = CurveAtNodes(op, -kNudge);
  const Values above = CurveAtNodes(op, kNudge);
  Values squares;
  for (int i = 0; i < kNodes; ++i)
    squares[i] = std::pow((above[i] - below[i]) / (2 * kNudge), 2.0F);
  const double usual = std::accumulate(squares.begin(), squares.end(), 0.0) / kNodes;
  std::vector<double> means;
  for (int c = 0; c < channels; ++c) {
    const Values counts = profile.Counts(c);
    means.push_back((Dot(counts, squares) + kPriorValues * usual) /
                    std::accumulate(counts.begin(), counts.end(), double{kPriorValues}));
  }
  return means;
}

}  // namespace dpuforge::quantizer
