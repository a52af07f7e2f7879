// Convolutions, pools and resizing.
#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "frontend/algebra/resizing.h"
#include "frontend/algebra/windows.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

WindowSpec WindowOf(const Node& n, const Ints& kernel) {
  const int axes = static_cast<int>(kernel.size());
  const Ints pads = PerAxis(n.IntList("pads"), 2 * axes, 0);
  WindowSpec window = {kernel,
                       PerAxis(n.IntList("strides"), axes, 1),
                       PerAxis(n.IntList("dilations"), axes, 1),
                       {pads.begin(), pads.begin() + axes},
                       {pads.begin() + axes, pads.end()}};
  window.Check();
  return window;
}

bool KeepsSize(const Node& n) { return n.Text("auto_pad", "").starts_with("SAME"); }

void SharePadding(const Node& n, int64_t total, int i, WindowSpec& window) {
  const int pads = static_cast<int>(std::clamp<int64_t>(total, -INT32_MAX, INT32_MAX));
  // A negative total is output padding, which belongs at the end.
  window.pad_before[i] = pads < 0                                 ? 0
                         : n.Text("auto_pad", "") == "SAME_UPPER" ? pads / 2
                                                                  : pads - pads / 2;
  window.pad_after[i] = pads - window.pad_before[i];
}

WindowSpec SlidingWindow(const Node& n, const Ints& kernel) {
  WindowSpec window = WindowOf(n, kernel);
  for (int i = 0; KeepsSize(n) && i < window.axes(); ++i) {
    const int64_t extent = n.x().size(i + 2);
    const int64_t reach =
        (CeilDiv<int64_t>(extent, window.stride[i]) - 1) * window.stride[i] + window.span(i);
    SharePadding(n, std::max<int64_t>(reach - extent, 0), i, window);
  }
  return window;
}

WindowSpec PoolWindow(const Node& n) { return SlidingWindow(n, n.IntList("kernel_shape")); }
bool RoundsUp(const Node& n) {
  return n.Flag("ceil_mode") && n.Text("auto_pad", "NOTSET") == "NOTSET";
}

Ints KernelOf(const Value& weights) {
  if (weights.rank() < 3) throw Error("its weights have no kernel");
  return {weights.shape().begin() + 2, weights.shape().end()};
}

Results Convolution(const Node& n) {
  return Convolve(n.x(), n.Input(1), n.OptionalInput(2), SlidingWindow(n, KernelOf(n.Input(1))),
                  CheckedCount(n.Int("group", 1)), false);
}

Results TransposedConvolution(const Node& n) {
  WindowSpec window = WindowOf(n, KernelOf(n.Input(1)));
  const Ints extra = PerAxis(n.IntList("output_padding"), window.axes(), 0);
  const Ints sizes = n.IntList("output_shape");
  for (int i = 0; i < window.axes(); ++i) {
    const int64_t extent = n.x().size(i + 2);
    const int64_t full = (extent - 1) * window.stride[i] + window.span(i) + CheckedCount(extra[i]);
    if (!sizes.empty() || KeepsSize(n))
      SharePadding(n,
                   full - (sizes.empty() ? extent * window.stride[i]
                                         : sizes.at(sizes.size() - window.axes() + i)),
                   i, window);
    window.pad_after[i] -= extra[i];
  }
  return Convolve(n.x(), n.Input(1), n.OptionalInput(2), window, CheckedCount(n.Int("group", 1)),
                  true);
}

// ONNX counts the indices through the whole tensor.
Results MaxPooling(const Node& n) {
  const Value x = n.x();
  if (n.output_count == 1) return MaxPool(x, PoolWindow(n), RoundsUp(n));
  if (n.Flag("storage_order")) throw Unsupported("its indices are column-major");
  const Results pooled = MaxPoolWithIndices(x, PoolWindow(n), RoundsUp(n));
  Shape maps(x.rank(), 1);
  std::copy_n(x.shape().begin(), 2, maps.begin());
  const int count = x.size(0) * x.size(1);
  return {pooled[0], pooled[1] + Reshape(Arange(n.builder, count), maps) *
                                     Whole(n.builder, x.elements() / count)};
}

Results LpPooling(const Node& n) {
  const auto p = static_cast<double>(n.Int("p", 2));
  const Value sums =
      AveragePool(Pow(Abs(n.x()), Scalar(n.builder, p)), PoolWindow(n), RoundsUp(n), true, 1);
  return Pow(sums, Scalar(n.builder, 1 / p));
}

// The input coordinate of output j. `length` is the output's size before it is rounded.
double SourcePosition(const std::string& mode, double j, int inputs, int outputs, double scale) {
  const double length = scale * inputs;
  if (mode == "asymmetric") return j / scale;
  if (mode == "align_corners") return outputs > 1 ? j * (inputs - 1) / (outputs - 1) : 0;
  if (mode == "tf_half_pixel_for_nn") return (j + 0.5) / scale;
  const double centred = (j + 0.5) / scale - 0.5;
  if (mode == "half_pixel") return centred;
  if (mode == "half_pixel_symmetric") return inputs / 2.0 * (1 - outputs / length) + centred;
  if (mode == "pytorch_half_pixel") return outputs > 1 ? centred : 0;
  throw Unsupported("its coordinate_transformation_mode is '{}'", mode);
}

double RoundToNearest(const std::string& mode, double position) {
  constexpr double kSlack = 1e-9;  // So that the rounding of a division does not decide a tie.
  if (mode == "floor") return position + kSlack;
  if (mode == "ceil") return std::ceil(position - kSlack);
  return mode == "round_prefer_ceil" ? position + 0.5 + kSlack : std::ceil(position - 0.5 - kSlack);
}

// The fraction that was rounded to a float32 scale: 1/3 for 0.33333334, which lies above it.
double IntendedScale(double stored) {
  constexpr int kLargestDenominator = 1000;
  for (int denominator = 1; denominator <= kLargestDenominator; ++denominator) {
    const double fraction = std::round(stored * denominator) / denominator;
    if (static_cast<float>(fraction) == stored) return fraction;
  }
  return stored;
}

Taps AxisTaps(const Node& n, int inputs, int outputs, double scale) {
  using enum Filter::Kind;
  const xir::Map<Filter::Kind> kinds = {
      {"nearest", kNearest}, {"linear", kLinear}, {"bilinear", kLinear}, {"cubic", kCubic}};
  if (inputs == outputs && scale == 1)
    return FilterTaps(inputs, outputs, {}, [](int j) { return j; });
  const Filter filter = {kinds.at(n.Text("mode", "nearest")),
                         n.Real("cubic_coeff_a", kUsualCubicSlope),
                         n.Flag("antialias") ? 1 / scale : 1, n.Flag("exclude_outside")};
  const bool early = n.opset < 11;
  const std::string mode =
      n.Text("coordinate_transformation_mode", early ? "asymmetric" : "half_pixel");
  const std::string rounding = n.Text("nearest_mode", !early      ? "round_prefer_floor"
                                                      : scale < 1 ? "ceil"
                                                                  : "floor");
  if (filter.kind == kNearest) {
    if (n.IntList("sizes", 3).empty()) scale = IntendedScale(scale);
    const bool centres = mode == "half_pixel" && rounding == "round_prefer_ceil";
    if (centres || (mode == "asymmetric" && rounding == "floor"))
      return NearestTaps(inputs, outputs, static_cast<float>(1 / scale), centres);
  }
  return FilterTaps(inputs, outputs, filter, [&](int j) {
    const double position = SourcePosition(mode, j, inputs, outputs, scale);
    return filter.kind == kNearest ? RoundToNearest(rounding, position) : position;
  });
}

Results Resizing(const Node& n) {
  const Value x = n.x();
  const Ints axes = n.Has("axes") ? n.IntList("axes") : IdentityOrder(x.rank());
  const Ints sizes = n.IntList("sizes", 3);
  std::vector<double> scales;
  scales.reserve(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    scales.push_back(static_cast<double>(sizes[i]) / x.size(axes.at(i)));
  if (sizes.empty())
    scales = n.Has("scales") ? n.attrs.Get<std::vector<double>>("scales")
                             : NumbersOf(n.Input(n.opset < 11 ? 1 : 2));
  const std::string policy =
      sizes.empty() ? "stretch" : n.Text("keep_aspect_ratio_policy", "stretch");
  if (policy != "stretch")
    std::ranges::fill(scales,
                      policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));

  std::vector<Taps> taps;
  for (const int extent : x.shape()) taps.push_back(AxisTaps(n, extent, extent, 1));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int inputs = x.size(axes[i]);
    // A scale is a float32, whose product with the size may fall just short.
    const double outputs = sizes.empty() ? static_cast<float>(inputs * scales.at(i))
                                         : std::round(inputs * scales.at(i));
    taps.at(x.Axis(axes[i])) =
        AxisTaps(n, inputs, static_cast<int>(std::min(1e9, std::max(0.0, outputs))), scales[i]);
  }
  return Resize(x, taps);
}

Results Sample(const Node& n) {
  const xir::Map<int> modes = {
      {"linear", 0}, {"bilinear", 0}, {"nearest", 1}, {"cubic", 2}, {"bicubic", 2}};
  const xir::Map<int> borders = {{"zeros", 0}, {"border", 1}, {"reflection", 2}};
  return GridSample(n.x(), n.Input(1), modes.at(n.Text("mode", "linear")),
                    borders.at(n.Text("padding_mode", "zeros")), n.Flag("align_corners"));
}

}  // namespace

std::vector<Rule> LayerRules() {
  return {
      {"Conv", Convolution},
      {"ConvTranspose", TransposedConvolution},
      {"MaxPool", MaxPooling},
      {"AveragePool",
       [](const Node& n) {
         const WindowSpec window = PoolWindow(n);
         if (RoundsUp(n) && n.Flag("count_include_pad") &&
             std::ranges::any_of(window.dilation, [](int d) { return d > 1; }))
           throw Error(
               "ONNX leaves open what a dilated window divides by with ceil_mode and "
               "count_include_pad; clear one of them");
         return AveragePool(n.x(), window, RoundsUp(n), n.Flag("count_include_pad"), std::nullopt);
       }},
      {"LpPool", LpPooling},
      {"Col2Im",
       [](const Node& n) {
         return FoldWindows(n.x(), WindowOf(n, n.IntList("block_shape", 2)),
                            n.IntList("image_shape", 1));
       }},
      {"Resize Upsample", Resizing},
      {"GridSample", Sample},
      {"AffineGrid",
       [](const Node& n) {
         return AffineGrid(n.x(), n.IntList("size", 1), n.Flag("align_corners"));
       }},
  };
}

}  // namespace dpuforge::frontend::onnx
