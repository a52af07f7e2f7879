#include "frontend/layers.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/math.h"
#include "base/text.h"
#include "op_registry/window.h"

namespace dpuforge::frontend {
namespace {

// Applies `body` to `x` as an NHWC map. One spatial axis becomes a map of height 1.
Value OnMap(const Value& x, int axes, const std::function<Value(const Value&)>& body) {
  if (axes < 1 || axes > 2) throw Error("windows over {} axes are not supported", axes);
  if (x.rank() == axes + 1) return Squeeze(OnMap(Unsqueeze(x, 0), axes, body), {0});
  if (x.rank() != axes + 2)
    throw Error("shape {} has no {} spatial axes", ListText(x.shape()), axes);
  const Value last = MoveAxis(x, 1, -1);
  return MoveAxis(axes == 1 ? Squeeze(body(Unsqueeze(last, 1)), {1}) : body(last), -1, 1);
}

xir::Attrs WindowAttrs(const WindowSpec& spec) {
  const auto axis = [&](int i) {
    return i < 0 ? WindowAxis()
                 : WindowAxis{spec.kernel[i], spec.stride[i], spec.dilation[i], spec.pad_before[i],
                              spec.pad_after[i]};
  };
  return Window{axis(spec.axes() - 2), axis(spec.axes() - 1)}.ToAttrs();
}

// PyTorch's [in][out / groups][kh][kw] as the flipped [out][in / groups][kh][kw].
Value UntransposeWeights(const Value& weights, int groups) {
  const int taps = weights.size(2) * weights.size(3);
  const Value swapped = SwapAxes(Reshape(weights, {groups, -1, weights.size(1), taps}), 1, 2);
  std::vector<float> flipped(ConstantValues<float>(swapped.op()).begin(),
                             ConstantValues<float>(swapped.op()).end());
  for (auto kernel = flipped.begin(); kernel != flipped.end(); kernel += taps)
    std::reverse(kernel, kernel + taps);
  return Floats(
      weights,
      {groups * weights.size(1), weights.size(0) / groups, weights.size(2), weights.size(3)},
      flipped);
}

// Adds the padding that lets a last, partial window in.
void RoundOutputUp(const Value& x, WindowSpec& window) {
  for (int i = 0; i < window.axes(); ++i) {
    const int start = x.size(i - window.axes()) + window.pad_before[i];
    const int span = (window.kernel[i] - 1) * window.dilation[i] + 1;
    const int stride = std::max(window.stride[i], 1);
    // A window that would start in the far padding is left out.
    const int last =
        std::min(CeilDiv(start + window.pad_after[i] - span, stride), (start - 1) / stride);
    window.pad_after[i] = std::max(window.pad_after[i], last * stride + span - start);
  }
}

}  // namespace

Ints PerAxis(Ints values, int axes, int fallback) {
  if (values.size() <= 1) values.assign(axes, values.empty() ? fallback : int{values[0]});
  if (std::ssize(values) != axes)
    throw Error("{} does not have one entry for each of {} axes", ListText(values), axes);
  return values;
}

Value Convolve(const Value& x, const Value& weights, const OptionalValue& bias,
               const WindowSpec& window, int groups, bool transposed) {
  return OnMap(x, window.axes(), [&](const Value& map) {
    if (groups < 1) throw Error("it cannot have {} groups", groups);
    Value kernel = window.axes() == 1 ? Unsqueeze(weights, 2) : weights;
    if (transposed) kernel = UntransposeWeights(kernel, groups);
    const bool depthwise = groups > 1 && kernel.size(0) == groups && kernel.size(1) == 1;
    Values operands = {map, Permute(kernel, depthwise ? Ints{1, 2, 3, 0} : Ints{0, 2, 3, 1})};
    if (bias) operands.push_back(*bias);
    xir::Attrs attrs = WindowAttrs(window);
    attrs.Set("group", groups);
    return Apply(
        fmt::format("{}{}conv2d", transposed ? "transposed-" : "", depthwise ? "depthwise-" : ""),
        operands, attrs);
  });
}

Value Linear(const Value& x, const Value& weights, const OptionalValue& bias) {
  if (x.rank() == 1) return Squeeze(Linear(Unsqueeze(x, 0), weights, bias), {0});
  if (weights.rank() == 1) return Squeeze(Linear(x, Unsqueeze(weights, 0), bias), {-1});
  if (bias && bias->shape() != Shape{weights.size(0)})
    return Linear(x, weights, std::nullopt) + *bias;
  Values operands = {x, weights};
  if (bias) operands.push_back(*bias);
  return Apply("matmul", operands, {{"transpose_a", false}, {"transpose_b", true}});
}

Value BatchNorm(const Value& x, const OptionalValue& gain, const OptionalValue& offset,
                const Value& mean, const Value& variance, double epsilon) {
  std::vector<float> deviations;
  for (const double v : ConstantNumbers(variance.op()))
    deviations.push_back(static_cast<float>(std::sqrt(v + epsilon)));
  const Value factor = gain.value_or(Scalar(x, 1)) / Floats(x, variance.shape(), deviations);
  const Value shift = offset.value_or(Scalar(x, 0)) - mean * factor;
  Shape per_channel(std::max(x.rank() - 1, 1), 1);
  per_channel[0] = -1;
  return x * Reshape(factor, per_channel) + Reshape(shift, per_channel);
}

Value MaxPool(const Value& x, WindowSpec window, bool ceil_mode) {
  if (ceil_mode) RoundOutputUp(x, window);
  return OnMap(x, window.axes(),
               [&](const Value& map) { return Apply("maxpool2d", {map}, WindowAttrs(window)); });
}

// The op always divides by the whole window, as the DPU does. Other divisors are a correction.
Value AveragePool(const Value& x, WindowSpec window, bool ceil_mode, bool count_padding,
                  std::optional<int> divisor) {
  const Ints declared_pad = window.pad_after;
  if (ceil_mode) RoundOutputUp(x, window);
  const Value pooled = OnMap(x, window.axes(), [&](const Value& map) {
    return Apply("avgpool2d", {map}, WindowAttrs(window));
  });
  if (divisor)
    return pooled * Scalar(x, static_cast<double>(xir::ElementCount(window.kernel)) / *divisor);
  Value correction = Scalar(x, 1);
  for (int i = 0; i < window.axes(); ++i) {
    const int axis = i - window.axes();
    const int low = count_padding ? -window.pad_before[i] : 0;
    const int high = x.size(axis) + (count_padding ? declared_pad[i] : 0);
    std::vector<float> factors;
    for (int j = 0; j < pooled.size(axis); ++j) {
      const int start = j * window.stride[i] - window.pad_before[i];
      const int counted = std::min(start + window.kernel[i], high) - std::max(start, low);
      factors.push_back(static_cast<float>(window.kernel[i]) / static_cast<float>(counted));
    }
    correction = Unsqueeze(correction, -1) * Floats(x, {pooled.size(axis)}, factors);
  }
  const bool needed =
      std::ranges::any_of(ConstantValues<float>(correction.op()), [](float f) { return f != 1; });
  return needed ? pooled * correction : pooled;
}

Value AdaptiveAveragePool(const Value& x, const Ints& sizes) {
  const int axes = static_cast<int>(sizes.size());
  Ints kernel;
  for (int i = 0; i < axes; ++i) {
    if (sizes[i] < 1 || x.size(i - axes) % sizes[i] != 0)
      throw Error("sizes {} do not divide shape {}", ListText(sizes), ListText(x.shape()));
    kernel.push_back(x.size(i - axes) / sizes[i]);
  }
  return AveragePool(x, {kernel, kernel, Ints(axes, 1), Ints(axes), Ints(axes)}, false, true,
                     std::nullopt);
}

Value Resize(const Value& x, const Ints& sizes, bool bilinear, bool align_corners) {
  return OnMap(x, 2, [&](const Value& map) {
    // XIR truncates the product of size and scale, which must not fall just short.
    const auto scale = [&](int axis) {
      const auto input = static_cast<float>(map.size(axis));
      const auto output = static_cast<float>(sizes.at(axis - 1));
      return input * (output / input) < output ? std::nextafter(output / input, INFINITY)
                                               : output / input;
    };
    return Apply("resize", {map},
                 {{"mode", std::string(bilinear ? "BILINEAR" : "NEAREST")},
                  {"scale", std::vector{scale(2), scale(1)}},
                  {"align_corners", align_corners},
                  {"half_pixel_centers", bilinear && !align_corners}});
  });
}

}  // namespace dpuforge::frontend
