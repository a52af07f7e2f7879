#include <cmath>

#include "frontend/aten/rules.h"
#include "frontend/layers.h"

namespace dpuforge::frontend::aten {
namespace {

WindowSpec WindowOf(const Node& n, const Ints& kernel, const Ints& default_stride) {
  const int axes = static_cast<int>(kernel.size());
  const Ints pad = PerAxis(n.IntList("padding"), axes, 0);
  const Ints stride = n.IntList("stride");
  return {kernel, PerAxis(stride.empty() ? default_stride : stride, axes, 1),
          PerAxis(n.IntList("dilation"), axes, 1), pad, pad};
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
    window.pad_after[i] -= output_padding[i];
    if (n.Text("padding", "") != "same") continue;
    const int total = (window.kernel[i] - 1) * window.dilation[i];
    window.pad_before[i] = total / 2;
    window.pad_after[i] = total - total / 2;
  }
  return Convolve(n.self(), weights, n.OptionalTensor("bias"), window,
                  static_cast<int>(n.Int("groups", 1)), transposed);
}

Results Normalize(const Node& n) {
  if (n.Flag("training") || !n.Has("running_mean"))
    throw Error("it was exported in training mode; call eval() on the model first");
  return BatchNorm(n.self(), n.OptionalTensor("weight"), n.OptionalTensor("bias"),
                   n.Tensor("running_mean"), n.Tensor("running_var"), n.Real("eps"));
}

template <int kAxes>
Results MaxPooling(const Node& n) {
  return MaxPool(n.self(), PoolWindow(n, kAxes), n.Flag("ceil_mode"));
}

template <int kAxes>
Results AveragePooling(const Node& n) {
  const auto divisor = n.Has("divisor_override")
                           ? std::optional(static_cast<int>(n.Int("divisor_override")))
                           : std::nullopt;
  return AveragePool(n.self(), PoolWindow(n, kAxes), n.Flag("ceil_mode"),
                     n.Flag("count_include_pad", true), divisor);
}

template <int kAxes>
Results AdaptivePooling(const Node& n) {
  return AdaptiveAveragePool(n.self(), PerAxis(n.IntList("output_size"), kAxes, 1));
}

Results Upsample(const Node& n, bool bilinear) {
  Ints sizes = n.IntList("output_size");
  for (int axis = 2; const double factor : n.RealList("scale_factors")) {
    const double size = n.self().size(axis++) * factor;
    if (size != std::floor(size) || size > INT32_MAX)
      throw Error("scale factor {} does not give a whole size; give the size instead", factor);
    sizes.push_back(static_cast<int>(size));
  }
  return Resize(n.self(), PerAxis(sizes, 2, 1), bilinear, n.Flag("align_corners"));
}

}  // namespace

std::vector<Rule> LayerRules() {
  return {
      {"conv1d conv1d.padding conv2d conv2d.padding",
       [](const Node& n) { return Convolution(n, false); }},
      {"conv_transpose1d conv_transpose2d.input",
       [](const Node& n) { return Convolution(n, true); }},
      {"convolution", [](const Node& n) { return Convolution(n, n.Flag("transposed")); }},
      {"linear",
       [](const Node& n) {
         return Linear(n.self(), n.Tensor("weight"), n.OptionalTensor("bias"));
       }},
      {"addmm",
       [](const Node& n) {
         if (n.Real("alpha", 1) != 1 || n.Real("beta", 1) != 1)
           throw Error("alpha and beta are not supported");
         return Linear(n.Tensor("mat1"), SwapAxes(n.Tensor("mat2"), 0, 1), n.self());
       }},
      {"batch_norm _native_batch_norm_legit_no_training", Normalize},
      {"max_pool1d", MaxPooling<1>},
      {"max_pool2d max_pool2d_with_indices", MaxPooling<2>},
      {"avg_pool1d", AveragePooling<1>},
      {"avg_pool2d", AveragePooling<2>},
      {"adaptive_avg_pool1d", AdaptivePooling<1>},
      {"adaptive_avg_pool2d _adaptive_avg_pool2d", AdaptivePooling<2>},
      {"upsample_nearest2d.vec", [](const Node& n) { return Upsample(n, false); }},
      {"upsample_bilinear2d.vec", [](const Node& n) { return Upsample(n, true); }},
  };
}

}  // namespace dpuforge::frontend::aten
