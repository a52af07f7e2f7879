#include "quantizer/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "op_registry/array.h"
#include "op_registry/window.h"

namespace dpuforge::quantizer {
namespace {

// A dense layer is a 1x1 convolution.
ConvShape ShapeOf(const xir::Op& head) {
  if (IsConvolution(head)) return ReadConvShape(head);
  return {Window(), 1, head.input().shape().back(), head.shape().back(), 1, false};
}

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
// that are still to come. Weights are in steps of their grid.
class KernelRounder {
 public:
  KernelRounder(const std::array<int, 3>& extents, const std::array<double, 3>& correlations,
                double variance)
      : extents_(extents), correlations_(correlations), variance_(variance) {
    // Moving all weights one way adds more noise where the inputs under them vary together.
    for (size_t axis = 0; axis < 3; ++axis) {
      const double alike = std::max(correlations[axis], 0.0);
      variance_ *= std::min<double>(extents[axis], (1 + alike) / (1 - alike));
    }
  }

  // `means` are those of the inputs under the weights. Tries to raise the output's mean by `owed`,
  // and returns what is still owed.
  double Round(std::span<double> kernel, std::span<const double> means, double owed) {
    const std::array<size_t, 3> steps = {static_cast<size_t>(extents_[1]) * extents_[2],
                                         static_cast<size_t>(extents_[2]), 1};
    for (std::vector<double>& errors : passed_) errors.resize(kernel.size());
    double leverage = std::inner_product(means.begin(), means.end(), means.begin(), 0.0);
    for (size_t at = 0; at < kernel.size(); ++at) {
      // With correlations that fall off geometrically, the best moves reach only the next weight
      // along each axis.
      std::array<double, 3> received = {};
      for (size_t axis = 0; axis < 3; ++axis) {
        if (correlations_[axis] != 0 && at / steps[axis] % extents_[axis] > 0)
          received[axis] = correlations_[axis] * passed_[axis][at - steps[axis]];
      }
      // The least-squares share of what is owed: moving a weight also adds noise.
      const double share =
          means[at] != 0
              ? owed * means[at] / (std::max(leverage, means[at] * means[at]) + variance_)
              : 0;
      const double wanted =
          kernel[at] + received[0] + received[1] + received[2] + std::clamp(share, -1.0, 1.0);
      const double rounded = dpu::Quantize(wanted, 1);
      owed -= (rounded - kernel[at]) * means[at];
      leverage -= means[at] * means[at];
      kernel[at] = rounded;
      double error = wanted - rounded;
      for (size_t axis = 0; axis < 3; ++axis) error = (passed_[axis][at] = error) - received[axis];
    }
    return owed;
  }

 private:
  std::array<int, 3> extents_;
  std::array<double, 3> correlations_;
  double variance_;
  std::array<std::vector<double>, 3>
      passed_;  // Along each axis, less what went along those before.
};

}  // namespace

std::vector<std::vector<float>> RoundParameters(const Layer& layer, const QuantInfo& info,
                                                double offset) {
  const InputStatistics& input = info.statistics.at(layer.ops.head->name());
  const ConvShape conv = ShapeOf(*layer.ops.head);
  const Window& window = conv.window;
  if (std::ssize(input.means) != conv.in_channels)
    throw Error("the calibration of '{}' is for another number of channels",
                layer.ops.head->name());
  std::vector<std::vector<float>> values;
  std::vector<double> scales;
  for (const Point& parameter : layer.parameters) {
    const std::span<const float> exact = ConstantValues<float>(*parameter.tensor);
    values.emplace_back(exact.begin(), exact.end());
    scales.push_back(std::ldexp(1.0, info.parameters.at(parameter.key)));
  }
  const auto round_bias = [&](double bias) {
    return values.size() > 1 ? dpu::Quantize(bias, scales[1]) / scales[1] : 0;
  };

  const int depth = conv.group_inputs();
  const size_t size = static_cast<size_t>(window.taps()) * depth;
  KernelRounder rounder(
      {window.h.kernel, window.w.kernel, depth},
      {TapCorrelation(window, window.h, input.correlations[0]),
       TapCorrelation(window, window.w, input.correlations[1]), input.correlations[2]},
      input.variance);
  const std::vector<double> rows = Coverage(window, window.h);
  const std::vector<double> columns = Coverage(window, window.w);
  std::vector<double> kernel(size);
  std::vector<double> means;
  for (int o = 0; o < conv.out_channels; ++o) {
    const int group = o / conv.group_outputs();
    if (o % conv.group_outputs() == 0) means.clear();
    for (size_t i = means.size(); i < size; ++i) {
      means.push_back(rows[i / depth / window.w.kernel] * columns[i / depth % window.w.kernel] *
                      input.means[group * depth + i % depth]);
    }
    const size_t step = conv.depthwise ? conv.groups : 1;
    float* weights =
        &values[0][conv.depthwise ? o % conv.group_outputs() * size * step + group : o * size];
    for (size_t i = 0; i < size; ++i) kernel[i] = weights[i * step] * scales[0];
    const double bias = offset + (values.size() > 1 ? values[1][o] : 0);
    const double owed =
        rounder.Round(kernel, means, (bias - round_bias(bias)) * scales[0]) / scales[0];
    for (size_t i = 0; i < size; ++i) weights[i * step] = static_cast<float>(kernel[i] / scales[0]);
    if (values.size() > 1) values[1][o] = static_cast<float>(round_bias(round_bias(bias) + owed));
  }
  return values;
}

std::map<const Layer*, double> TieOffsets(const Plan& plan, const QuantInfo& info) {
  const auto position = [&](size_t point) { return info.activations.at(plan.points[point].key); };
  std::map<size_t, const Layer*> adjustable;  // By result.
  std::map<const Layer*, double> offsets;
  for (const Layer& layer : plan.layers) {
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
