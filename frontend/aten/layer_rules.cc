#include <array>

#include "frontend/algebra/resizing.h"
#include "frontend/algebra/windows.h"
#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

WindowSpec WindowOf(const Node& n, const Ints& kernel, const Ints& default_stride) {
  const int axes = static_cast<int>(kernel.size());
  const Ints pad = PerAxis(n.IntList("padding"), axes, 0);
  const Ints stride = n.IntList("stride");
  WindowSpec window = {kernel, PerAxis(stride.empty() ? default_stride : stride, axes, 1),
                       PerAxis(n.IntList("dilation"), axes, 1), pad, pad};
  window.Check();
  return window;
}

WindowSpec PoolWindow(const Node& n, int axes) {
  const Ints kernel = PerAxis(n.IntList("kernel_size"), axes, 1);
  return WindowOf(n, kernel, kernel);
}

Results Convolution(const Node& n, bool transposed) {
  const Value weights = n.Tensor("weight");
  if (weights.rank() < 3) throw Error("its weights have no kernel");
  WindowSpec window = WindowOf(n, {weights.shape().begin() + 2, weights.shape().end()}, {});
  const Ints output_padding =
      PerAxis(transposed ? n.IntList("output_padding") : Ints(), window.axes(), 0);
  for (int i = 0; i < window.axes(); ++i) {
    window.pad_after[i] -= CheckedCount(output_padding[i]);
    if (n.Text("padding", "") != "same") continue;
    const int total = window.span(i) - 1;
    window.pad_before[i] = total / 2;
    window.pad_after[i] = total - total / 2;
  }
  return Convolve(n.self(), weights, n.OptionalTensor("bias"), window,
                  CheckedCount(n.Int("groups", 1)), transposed);
}

template <int kAxes>
Results MaxPooling(const Node& n) {
  if (n.results().size() > 1)
    return MaxPoolWithIndices(n.self(), PoolWindow(n, kAxes), n.Flag("ceil_mode"));
  return MaxPool(n.self(), PoolWindow(n, kAxes), n.Flag("ceil_mode"));
}

template <int kAxes>
Results AveragePooling(const Node& n) {
  if (!n.self().is_float()) throw Unsupported("a mean of integers must be divided exactly");
  const auto divisor =
      n.Has("divisor_override") ? std::optional(n.Int("divisor_override")) : std::nullopt;
  return AveragePool(n.self(), PoolWindow(n, kAxes), n.Flag("ceil_mode"),
                     n.Flag("count_include_pad", true), divisor);
}

template <int kAxes>
Results AdaptivePooling(const Node& n) {
  return AdaptiveAveragePool(n.self(), PerAxis(n.IntList("output_size"), kAxes, 1));
}

template <int kAxes>
Results AdaptiveMaxPooling(const Node& n) {
  return AdaptiveMaxPool(n.self(), PerAxis(n.IntList("output_size"), kAxes, 1));
}

enum class Sampling : uint8_t { kNearest, kNearestExact, kLinear, kCubic };

// Positions are computed in float32, as in PyTorch.
Taps AxisTaps(int inputs, int outputs, double factor, Sampling sampling, bool corners,
              bool antialias) {
  float step = factor > 0 ? static_cast<float>(1 / factor)
                          : static_cast<float>(inputs) / static_cast<float>(outputs);
  if (corners)
    step = outputs > 1 ? static_cast<float>(inputs - 1) / static_cast<float>(outputs - 1) : 0;
  if (inputs == outputs && sampling == Sampling::kLinear) step = 1;
  if (sampling == Sampling::kNearest || sampling == Sampling::kNearestExact)
    return NearestTaps(inputs, outputs, step, sampling == Sampling::kNearestExact);
  Filter filter = {sampling == Sampling::kLinear ? Filter::Kind::kLinear : Filter::Kind::kCubic};
  if (antialias)
    filter = {.kind = filter.kind, .cubic_slope = -0.5, .stretch = step, .inside_only = true};
  return FilterTaps(inputs, outputs, filter, [&](int j) {
    const auto output = static_cast<float>(j);
    if (corners && !antialias) return step * output;
    return step * (output + 0.5F) - 0.5F;
  });
}

Rule Upsampling(std::string_view names, Sampling sampling, bool antialias = false) {
  return {names, [=](const Node& n) {
            const Value x = n.self();
            const int axes = x.rank() - 2;
            const Ints sizes = n.IntList("output_size");
            const std::vector<double> factors = n.RealList("scale_factors");
            std::vector<Taps> taps;
            for (int i = 0; i < axes; ++i) {
              const char* name =
                  axes == 1 ? "scales"
                            : std::array{"scales_d", "scales_h", "scales_w"}.at(3 - axes + i);
              const double factor = factors.empty() ? n.Real(name, 0) : factors.at(i);
              const int outputs =
                  sizes.empty()
                      ? static_cast<int>(std::min(1e9, x.size(i + 2) * std::max(0.0, factor)))
                      : sizes.at(i);
              taps.push_back(AxisTaps(x.size(i + 2), outputs, factor, sampling,
                                      n.Flag("align_corners"), antialias));
            }
            return Resize(x, taps);
          }};
}

}  // namespace

std::vector<Rule> LayerRules() {
  return {
      {"conv1d conv1d.padding conv2d conv2d.padding conv3d conv3d.padding",
       [](const Node& n) { return Convolution(n, false); }},
      {"conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
       [](const Node& n) { return Convolution(n, true); }},
      {"convolution _convolution",
       [](const Node& n) { return Convolution(n, n.Flag("transposed")); }},
      {"max_pool1d max_pool1d_with_indices", MaxPooling<1>},
      {"max_pool2d max_pool2d_with_indices", MaxPooling<2>},
      {"max_pool3d max_pool3d_with_indices", MaxPooling<3>},
      {"avg_pool1d", AveragePooling<1>},
      {"avg_pool2d", AveragePooling<2>},
      {"avg_pool3d", AveragePooling<3>},
      {"adaptive_avg_pool1d", AdaptivePooling<1>},
      {"adaptive_avg_pool2d _adaptive_avg_pool2d", AdaptivePooling<2>},
      {"adaptive_avg_pool3d _adaptive_avg_pool3d", AdaptivePooling<3>},
      {"adaptive_max_pool1d", AdaptiveMaxPooling<1>},
      {"adaptive_max_pool2d", AdaptiveMaxPooling<2>},
      {"adaptive_max_pool3d", AdaptiveMaxPooling<3>},
      {"im2col", [](const Node& n) { return UnfoldWindows(n.self(), PoolWindow(n, 2)); }},
      {"col2im",
       [](const Node& n) {
         return FoldWindows(n.self(), PoolWindow(n, 2), n.IntList("output_size"));
       }},
      Upsampling("upsample_nearest1d upsample_nearest1d.vec upsample_nearest2d "
                 "upsample_nearest2d.vec upsample_nearest3d upsample_nearest3d.vec",
                 Sampling::kNearest),
      Upsampling(
          "_upsample_nearest_exact1d _upsample_nearest_exact1d.vec _upsample_nearest_exact2d "
          "_upsample_nearest_exact2d.vec _upsample_nearest_exact3d _upsample_nearest_exact3d.vec",
          Sampling::kNearestExact),
      Upsampling("upsample_linear1d upsample_linear1d.vec upsample_bilinear2d "
                 "upsample_bilinear2d.vec upsample_trilinear3d upsample_trilinear3d.vec",
                 Sampling::kLinear),
      Upsampling("upsample_bicubic2d upsample_bicubic2d.vec", Sampling::kCubic),
      Upsampling("_upsample_bilinear2d_aa _upsample_bilinear2d_aa.vec", Sampling::kLinear, true),
      Upsampling("_upsample_bicubic2d_aa _upsample_bicubic2d_aa.vec", Sampling::kCubic, true),
      {"grid_sampler grid_sampler_2d grid_sampler_3d",
       [](const Node& n) {
         return GridSample(n.self(), n.Tensor("grid"), CheckedCount(n.Int("interpolation_mode")),
                           CheckedCount(n.Int("padding_mode")), n.Flag("align_corners"));
       }},
      {"affine_grid_generator",
       [](const Node& n) {
         return AffineGrid(n.self(), n.IntList("size"), n.Flag("align_corners"));
       }},
  };
}

}  // namespace dpuforge::frontend::aten
