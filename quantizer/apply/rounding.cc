#include "quantizer/apply/rounding.h"

#include <algorithm>
#include <cmath>

#include "base/interrupt.h"
#include "base/vectorised.h"
#include "op_registry/numeric/quantize_values.h"
#include "quantizer/positions/positions.h"

namespace dpuforge::quantizer {
namespace {

// For each tap, the share of the outputs at which it meets a real input.
std::vector<double> Coverage(const Window& window, const WindowAxis& axis) {
  std::vector<double> shares(axis.kernel);
  for (const Phase& phase : window.Phases(axis)) {
    for (const Phase::Tap& tap : phase.taps) {
      for (int q = 0; q < phase.count; ++q) {
        const int input = q * phase.input_step + tap.offset;
        if (input >= 0 && input < axis.input) shares[tap.index] += 1.0 / axis.output;
      }
    }
  }
  return shares;
}

// Of the inputs under two neighbouring taps. Those of a transposed kernel serve different outputs.
double TapCorrelation(const Window& window, const WindowAxis& axis, double pixel_correlation) {
  return window.transposed && axis.stride > 1 ? 0 : std::pow(pixel_correlation, axis.dilation);
}

// Rounds [height][width][depth] kernels one weight at a time, passing each error on to the weights
// that are still to come. Weights are in steps of their grid. Several kernels are rounded side by
// side, as each step has to wait for the one before.
class KernelRounder {
 public:
  static constexpr int kLanes = 16;
  using Lanes = std::array<float, kLanes>;

  KernelRounder(const std::array<int, 3>& extents, const std::array<double, 3>& correlations,
                double variance, std::pair<double, double> levels)
      : extents_(extents),
        variance_(variance),
        low_(static_cast<float>(levels.first)),
        high_(static_cast<float>(levels.second)) {
    // Moving all weights one way adds more noise where the inputs under them vary together.
    for (size_t axis = 0; axis < 3; ++axis) {
      correlations_[axis] = static_cast<float>(correlations[axis]);
      const double alike = std::max(correlations[axis], 0.0);
      variance_ *= std::min<double>(extents[axis], (1 + alike) / (1 - alike));
    }
  }

  // `means` are those of the inputs under the weights.
  void SetMeans(std::vector<float> means) {
    means_ = std::move(means);
    shares_.resize(means_.size());
    double leverage = 0;
    for (size_t at = means_.size(); at-- > 0;) {
      leverage += double{means_[at]} * means_[at];
      // The least-squares share of what is owed: moving a weight also adds noise.
      shares_[at] = means_[at] != 0 ? static_cast<float>(means_[at] / (leverage + variance_)) : 0;
    }
  }

  // Tries to raise the outputs' means by `owed`, and returns what is still owed.
  DPUFORGE_VECTORISED Lanes Round(std::span<Lanes> kernels, Lanes owed) {
    const std::array<size_t, 3> steps = {static_cast<size_t>(extents_[1]) * extents_[2],
                                         static_cast<size_t>(extents_[2]), 1};
    for (std::vector<Lanes>& errors : passed_) errors.resize(kernels.size());
    std::array<int, 3> place = {};
    for (size_t at = 0; at < kernels.size(); ++at) {
      // With correlations that fall off geometrically, the best moves reach only the next weight
      // along each axis.
      std::array<Lanes, 3> received = {};
      for (size_t axis = 0; axis < 3; ++axis) {
        if (place[axis] == 0) continue;
        const Lanes before = passed_[axis][at - steps[axis]];
        for (int k = 0; k < kLanes; ++k) received[axis][k] = correlations_[axis] * before[k];
      }
      Lanes weights = kernels[at];
      std::array<Lanes, 3> errors;
      const float share = shares_[at];
      const float mean = means_[at];
      for (int k = 0; k < kLanes; ++k) {
        const float wanted = weights[k] + received[0][k] + received[1][k] + received[2][k] +
                             std::min(std::max(owed[k] * share, -1.0F), 1.0F);
        const float held = std::min(std::max(wanted, low_), high_);
        const float rounded = (held + kRounder) - kRounder;
        owed[k] -= (rounded - weights[k]) * mean;
        weights[k] = rounded;
        // The neighbours cannot make up for a weight that is far out of range.
        errors[0][k] = std::min(std::max(wanted - rounded, -kMaxPassed), kMaxPassed);
        errors[1][k] = errors[0][k] - received[0][k];
        errors[2][k] = errors[1][k] - received[1][k];
      }
      kernels[at] = weights;
      for (size_t axis = 0; axis < 3; ++axis) passed_[axis][at] = errors[axis];
      for (const int axis : {2, 1, 0}) {
        if (++place[axis] < extents_[axis]) break;
        place[axis] = 0;
      }
    }
    return owed;
  }

 private:
  static constexpr float kRounder = 0x1.8p23F;  // A sum with it has no bits left for a fraction.
  static constexpr float kMaxPassed = 64;

  std::array<int, 3> extents_;
  std::array<float, 3> correlations_ = {};
  double variance_;
  float low_;
  float high_;
  std::vector<float> means_;
  std::vector<float> shares_;
  std::array<std::vector<Lanes>, 3> passed_;  // Along each axis, less what went along those before.
};

void RoundToNearest(std::vector<float>& values, int position, const Scheme& scheme) {
  const Rounding round = RoundingOf(scheme.round_mode);
  const auto [low, high] = scheme.levels();
  const double scale = std::ldexp(1.0, position);
  for (float& x : values)
    x = static_cast<float>(round(static_cast<float>(std::clamp(x * scale, low, high))) / scale);
}

void RoundWithStatistics(const Kernels& kernels, const InputStatistics& input,
                         const std::array<double, 2>& scales, std::pair<double, double> levels,
                         const std::vector<double>& offsets, Parameters& values) {
  const Window& window = kernels.window;
  const int depth = kernels.group_inputs();
  KernelRounder rounder(
      {window.h.kernel, window.w.kernel, depth},
      {TapCorrelation(window, window.h, input.correlations[0]),
       TapCorrelation(window, window.w, input.correlations[1]), input.correlations[2]},
      input.variance, levels);
  const std::vector<double> rows = Coverage(window, window.h);
  const std::vector<double> columns = Coverage(window, window.w);
  const auto round_bias = [&](double bias) {
    return values.size() > 1 ? dpu::Quantize(bias, scales[1]) / scales[1] : 0;
  };
  std::vector<KernelRounder::Lanes> lanes(kernels.size());
  for (int first = 0, count = 0; first < kernels.out_channels; first += count) {
    CheckInterrupt();
    if (first % kernels.group_outputs() == 0) {
      std::vector<float> means(lanes.size());
      for (int i = 0; i < kernels.size(); ++i)
        means[i] = static_cast<float>(rows[i / depth / window.w.kernel] *
                                      columns[i / depth % window.w.kernel] *
                                      input.means[kernels.FirstInput(first) + i % depth]);
      rounder.SetMeans(std::move(means));
    }
    count =
        std::min(KernelRounder::kLanes, kernels.group_outputs() - first % kernels.group_outputs());
    const auto bias = [&](int k) {
      return offsets[first + k] + (values.size() > 1 ? values[1][first + k] : 0);
    };
    KernelRounder::Lanes owed = {};
    for (int k = 0; k < count; ++k) {
      const float* weights = &values[0][kernels.First(first + k)];
      for (size_t i = 0; i < lanes.size(); ++i)
        lanes[i][k] = static_cast<float>(weights[i * kernels.step()] * scales[0]);
      owed[k] = static_cast<float>((bias(k) - round_bias(bias(k))) * scales[0]);
    }
    owed = rounder.Round(lanes, owed);
    const double step = 1 / scales[0];
    for (int k = 0; k < count; ++k) {
      float* weights = &values[0][kernels.First(first + k)];
      for (size_t i = 0; i < lanes.size(); ++i)
        weights[i * kernels.step()] = static_cast<float>(lanes[i][k] * step);
      if (values.size() > 1)
        values[1][first + k] = static_cast<float>(round_bias(round_bias(bias(k)) + owed[k] * step));
    }
  }
}

}  // namespace

std::vector<double> BiasOffsets(const Int8Plan& plan, const Int8Layer& layer, const QuantInfo& info,
                                double offset) {
  const Point& result = plan.points[layer.output];
  std::vector<double> offsets(layer.head().shape().back(), offset);
  for (int c = 0; double& own : offsets)
    own += std::ldexp(OutputDither(layer.head(), c++), -info.activations.at(result.key));
  return offsets;
}

Parameters RoundParameters(const Model& model, const Int8Layer& layer, const QuantInfo& info,
                           double offset) {
  const Kernels kernels(layer);
  const auto misfit = [&] {
    return Error("the calibration of '{}' is for another number of channels", layer.head().name());
  };
  Parameters values = EqualizedParameters(model.plan, layer, info);
  const auto position = [&](size_t i) { return info.parameters.at(layer.parameters[i].key); };
  const auto input = info.statistics.find(layer.head().name());
  if (input != info.statistics.end() && !info.tuned.contains(layer.parameters[0].key)) {
    if (std::ssize(input->second.means) != kernels.in_channels) throw misfit();
    const double step = std::ldexp(1.0, -position(0));
    // The weights on the copies of an input then add up to a finer step too.
    if (InputDither(layer.head(), 0) != 0) {
      for (int i = 0; float& weight : values[0])
        weight += static_cast<float>(InputDither(layer.head(), i++) * step);
    }
    RoundWithStatistics(
        kernels, input->second,
        {std::ldexp(1.0, position(0)), std::ldexp(1.0, position(values.size() - 1))},
        model.SchemeOf(layer, 0).levels(), BiasOffsets(model.plan, layer, info, offset), values);
    return values;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (const auto tuned = info.tuned.find(layer.parameters[i].key); tuned != info.tuned.end()) {
      if (tuned->second.size() != values[i].size()) throw misfit();
      values[i] = tuned->second;
    }
    RoundToNearest(values[i], position(i), model.SchemeOf(layer, i));
  }
  return values;
}

void AddInputStatistics(const Model& model, std::span<const TensorStatistics> statistics,
                        QuantInfo& info) {
  for (const Int8Layer& layer : model.plan.layers) {
    if (layer.parameters.empty() || KeepsWeights(model, layer)) continue;
    const Point& point = model.plan.points[layer.inputs[0]];
    const TensorStatistics& seen = statistics[layer.inputs[0]];
    const int channels = Kernels(layer).in_channels;
    if (channels % point.channels() != 0) continue;
    const std::vector<float> gains = GainsOf(info, point, channels);
    InputStatistics& input = info.statistics[layer.head().name()] = {};
    for (int i = 0; i < channels; ++i) {
      input.means.push_back(static_cast<float>(gains[i] * seen.Mean(i % point.channels())));
      input.variance +=
          static_cast<float>(seen.Variance(i % point.channels()) * gains[i] * gains[i] / channels);
    }
    std::ranges::copy(seen.Correlations(), input.correlations.begin());
    // The correlation between channels was measured without the gains.
    if (info.gains.contains(point.key)) input.correlations[2] = 0;
  }
}

std::map<const Int8Layer*, double> TieOffsets(const Int8Plan& plan, const QuantInfo& info) {
  const auto position = [&](size_t point) { return info.activations.at(plan.points[point].key); };
  std::map<size_t, const Int8Layer*> adjustable;  // By result.
  std::map<const Int8Layer*, double> offsets;
  for (const Int8Layer& layer : plan.layers) {
    const xir::Op& head = *layer.ops.head;
    if (HasWeights(head) && layer.ops.tail == &head && head.only_user() != nullptr &&
        head.only_user()->type() == "add")
      adjustable[layer.output] = &layer;
    if (head.type() != "add") continue;
    const int finest = std::max(position(layer.inputs[0]), position(layer.inputs[1]));
    const auto source = std::ranges::find_if(
        layer.inputs, [&](size_t point) { return adjustable.contains(point); });
    if (source != layer.inputs.end() && finest > position(layer.output))
      offsets[adjustable[*source]] = -std::ldexp(0.5, -finest);
  }
  return offsets;
}

}  // namespace dpuforge::quantizer
