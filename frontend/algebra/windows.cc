#include "frontend/algebra/windows.h"

#include <algorithm>
#include <functional>

#include "base/math.h"
#include "base/text.h"
#include "frontend/algebra/indexing.h"
#include "frontend/algebra/resizing.h"
#include "frontend/algebra/statistics.h"
#include "op_registry/window.h"

namespace dpuforge::frontend {
namespace {

// For each output along one axis, the input under each tap; -1 for padding.
using Reach = std::vector<Ints>;

Reach ReachOf(const WindowSpec& window, int i, int64_t extent, bool transposed = false) {
  const int64_t stride = window.stride[i];
  const int64_t pads = int64_t{window.pad_before[i]} + window.pad_after[i];
  const int64_t outputs = transposed ? (extent - 1) * stride + window.span(i) - pads
                                     : FloorDiv(extent + pads - window.span(i), stride) + 1;
  if (outputs < 1)
    throw Error("a kernel of {} does not fit an input of {}", window.span(i), extent);
  (void)CheckedCount(int64_t{CheckedCount(outputs)} * window.kernel[i]);
  Reach reach(outputs);
  for (int64_t j = 0; j < outputs; ++j) {
    for (int64_t k = 0; k < window.kernel[i]; ++k) {
      const int64_t shift = k * window.dilation[i] - window.pad_before[i];
      const int64_t source = !transposed                 ? j * stride + shift
                             : (j - shift) % stride == 0 ? (j - shift) / stride
                                                         : -1;
      reach[j].push_back(source >= 0 && source < extent ? static_cast<int>(source) : -1);
    }
  }
  return reach;
}

std::vector<Reach> Reaches(const Shape& shape, const WindowSpec& window) {
  std::vector<Reach> reaches;
  reaches.reserve(window.axes());
  for (int i = 0; i < window.axes(); ++i)
    reaches.push_back(ReachOf(window, i, shape.at(shape.size() - window.axes() + i)));
  return reaches;
}

std::vector<Reach> AdaptiveReaches(const Value& x, const Ints& sizes) {
  std::vector<Reach> reaches;
  for (int axis = -static_cast<int>(sizes.size()); const int64_t size : sizes) {
    const int64_t extent = x.size(axis++);
    for (int64_t j = 0; Ints& taps : reaches.emplace_back(CheckedCount(size))) {
      for (int64_t k = j * extent / size; k < CeilDiv((j + 1) * extent, size); ++k)
        taps.push_back(static_cast<int>(k));
      taps.resize(CeilDiv(extent, size) + 1, -1);
      ++j;
    }
  }
  return reaches;
}

// [windows, taps]: positions in the flattened spatial axes, or -1 for padding.
Value FlatReach(Builder& builder, const Shape& shape, const std::vector<Reach>& reaches) {
  std::vector<Wholes> table = {{0}};
  for (size_t axis = shape.size() - reaches.size(); const Reach& reach : reaches) {
    (void)CheckedCount(std::ssize(table) * std::ssize(table[0]) * std::ssize(reach) *
                       std::ssize(reach.at(0)));
    std::vector<Wholes> longer;
    for (const Wholes& starts : table) {
      for (const Ints& taps : reach) {
        Wholes& row = longer.emplace_back();
        for (const int64_t start : starts) {
          for (const int tap : taps)
            row.push_back(start < 0 || tap < 0 ? -1 : start * shape[axis] + tap);
        }
      }
    }
    table = std::move(longer);
    ++axis;
  }
  Wholes flat;
  for (const Wholes& row : table) flat.insert(flat.end(), row.begin(), row.end());
  return Integers(builder, {static_cast<int>(table.size()), static_cast<int>(table[0].size())},
                  flat);
}

// Index -1 then reads a zero.
Value WithZeroAtEnd(const Value& x, int axis) {
  Ints pads(size_t{2} * x.rank());
  pads[2 * x.Axis(axis) + 1] = 1;
  return Pad(x, pads, PadMode::kConstant, Whole(x.builder(), 0));
}

// Pools are separable, so windows that XIR cannot describe go one axis at a time.
Value PoolByAxes(const Value& x, const std::vector<Reach>& reaches, bool average) {
  Value result = ToFloat(x);
  for (int axis = -static_cast<int>(reaches.size()); const Reach& reach : reaches) {
    Taps taps;
    for (Ints sources : reach) {
      std::erase(sources, -1);
      for (const int source : sources) taps.Add(source, 1.0 / static_cast<double>(sources.size()));
      taps.EndOutput();
    }
    result = Resample(result, axis++, taps, !average);
  }
  return result;
}

// Padding is replaced by a window's first real tap, which cannot change the first maximum.
Value MaxIndices(const Value& x, const std::vector<Reach>& reaches, const Shape& shape) {
  const Value padded = FlatReach(x.builder(), x.shape(), reaches);
  const Value real = Whole(x.builder(), 0) <= padded;
  const Value table = Where(real, padded, Gather(padded, 1, FindExtreme("argmax", real, 1, true)));
  const Value best =
      FindExtreme("argmax", Take(Flatten(x, -std::ssize(reaches), -1), -1, table), -1, false);
  const Value rows = Arange(x.builder(), table.size(0)) * Whole(x.builder(), table.size(1));
  return Reshape(Take(Reshape(table, {-1}), 0, best + rows), shape);
}

// Applies `body` to `x` as an NHWC map. One spatial axis becomes a map of height 1.
Value OnMap(const Value& x, int axes, const std::function<Value(const Value&)>& body) {
  if (x.rank() == axes + 1) return Squeeze(OnMap(Unsqueeze(x, 0), axes, body), {0});
  if (x.rank() != axes + 2)
    throw Error("shape {} has no {} spatial axes", ListText(x.shape()), axes);
  if (axes == 1) return Squeeze(OnMap(Unsqueeze(x, 2), 2, body), {2});
  return MoveAxis(body(MoveAxis(ToFloat(x), 1, -1)), -1, 1);
}

// Of the last two axes.
xir::Attrs WindowAttrs(const WindowSpec& spec) {
  const auto axis = [&](int i) {
    return i < 0 ? WindowAxis()
                 : WindowAxis{spec.kernel[i], spec.stride[i], spec.dilation[i], spec.pad_before[i],
                              spec.pad_after[i]};
  };
  return Window{axis(spec.axes() - 2), axis(spec.axes() - 1)}.ToAttrs();
}

Value PoolMap(std::string_view type, const Value& x, const WindowSpec& window) {
  return OnMap(x, window.axes(),
               [&](const Value& map) { return Apply(type, {map}, WindowAttrs(window)); });
}

bool XirHasPool(const WindowSpec& window) {
  return window.axes() <= 2 && std::ranges::max(window.dilation) == 1;
}

// The plain window of an adaptive pool whose sizes divide the input's.
std::optional<WindowSpec> EvenWindow(const Value& x, const Ints& sizes) {
  const int axes = static_cast<int>(sizes.size());
  Ints kernel;
  for (int i = 0; i < axes; ++i) {
    if (sizes[i] < 1 || x.size(i - axes) % sizes[i] != 0) return std::nullopt;
    kernel.push_back(x.size(i - axes) / sizes[i]);
  }
  return WindowSpec{kernel, kernel, Ints(axes, 1), Ints(axes), Ints(axes)};
}

// Adds the padding that lets a last, partial window in.
void RoundOutputUp(const Value& x, WindowSpec& window) {
  for (int i = 0; i < window.axes(); ++i) {
    const int start = x.size(i - window.axes()) + window.pad_before[i];
    const int stride = window.stride[i];
    // A window that would start in the far padding is left out.
    const int last = std::min(CeilDiv(start + window.pad_after[i] - window.span(i), stride),
                              (start - 1) / stride);
    window.pad_after[i] = std::max(last * stride + window.span(i) - start, 0);
  }
}

// The taps along the depth become channels, and each output depth a sample.
Value ConvolveVolume(const Value& x, const Value& weights, const OptionalValue& bias,
                     WindowSpec window, int groups, bool transposed) {
  if (x.rank() == 4)
    return Squeeze(ConvolveVolume(Unsqueeze(x, 0), weights, bias, window, groups, transposed), {0});
  const Value table =
      FlatReach(x.builder(), {x.size(2)}, {ReachOf(window, 0, x.size(2), transposed)});
  const Value planes =
      Flatten(Flatten(MoveAxis(Take(WithZeroAtEnd(x, 2), 2, table), 2, 1), 2, 3), 0, 1);
  for (Ints* list :
       {&window.kernel, &window.stride, &window.dilation, &window.pad_before, &window.pad_after})
    list->erase(list->begin());
  const Value kernel = transposed ? Flatten(SwapAxes(weights, 1, 2), 0, 1) : Flatten(weights, 1, 2);
  return MoveAxis(
      Unflatten(Convolve(planes, kernel, bias, window, groups, transposed), 0, {x.size(0), -1}), 1,
      2);
}

}  // namespace

void WindowSpec::Check() const {
  constexpr int kLargest = 1 << 24;
  for (const auto& [name, list, least] : {std::tuple("kernel", &kernel, 1),
                                          {"stride", &stride, 1},
                                          {"dilation", &dilation, 1},
                                          {"padding", &pad_before, -kLargest},
                                          {"padding", &pad_after, -kLargest}}) {
    if (axes() < 1 || axes() > 3 || list->size() != kernel.size() ||
        std::ranges::min(*list) < least || std::ranges::max(*list) > kLargest)
      throw Error("the {} {} cannot describe a window over {} axes", name, ListText(*list), axes());
  }
}

Ints PerAxis(Ints values, int axes, int fallback) {
  if (values.size() <= 1) values.assign(axes, values.empty() ? fallback : int{values[0]});
  if (std::ssize(values) != axes)
    throw Error("{} does not have one entry for each of {} axes", ListText(values), axes);
  return values;
}

Value Convolve(const Value& x, const Value& weights, const OptionalValue& bias,
               const WindowSpec& window, int groups, bool transposed) {
  window.Check();
  if (groups < 1) throw Error("it cannot have {} groups", groups);
  if (!x.is_float()) throw Unsupported("it convolves integers");
  if (window.axes() == 3) return ConvolveVolume(x, weights, bias, window, groups, transposed);
  return OnMap(x, window.axes(), [&](const Value& map) {
    Value kernel = window.axes() == 1 ? Unsqueeze(weights, 2) : weights;
    // From [in][out / groups][kh][kw] to the flipped [out][in / groups][kh][kw].
    if (transposed)
      kernel = Flip(Flatten(SwapAxes(Unflatten(kernel, 0, {groups, -1}), 1, 2), 0, 1), {2, 3});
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

Value MaxPool(const Value& x, WindowSpec window, bool ceil_mode) {
  window.Check();
  if (ceil_mode) RoundOutputUp(x, window);
  return XirHasPool(window) ? PoolMap("maxpool2d", x, window)
                            : PoolByAxes(x, Reaches(x.shape(), window), false);
}

Results MaxPoolWithIndices(const Value& x, WindowSpec window, bool ceil_mode) {
  const Value maxima = MaxPool(x, window, ceil_mode);
  if (ceil_mode) RoundOutputUp(x, window);
  return {maxima, MaxIndices(x, Reaches(x.shape(), window), maxima.shape())};
}

Results AdaptiveMaxPool(const Value& x, const Ints& sizes) {
  if (const auto window = EvenWindow(x, sizes)) return MaxPoolWithIndices(x, *window, false);
  const Value maxima = PoolByAxes(x, AdaptiveReaches(x, sizes), false);
  return {maxima, MaxIndices(x, AdaptiveReaches(x, sizes), maxima.shape())};
}

// XIR's op always divides by the whole window, as the DPU does. Other divisors are a correction.
Value AveragePool(const Value& x, WindowSpec window, bool ceil_mode, bool count_padding,
                  std::optional<int64_t> divisor) {
  window.Check();
  const Ints declared_pad = window.pad_after;
  if (ceil_mode) RoundOutputUp(x, window);
  const bool native = XirHasPool(window);
  const std::vector<Reach> reaches = Reaches(x.shape(), window);
  const Value pooled = native ? PoolMap("avgpool2d", x, window) : PoolByAxes(x, reaches, true);
  Value correction = Scalar(x.builder(), 1.0 / static_cast<double>(divisor.value_or(1)));
  for (int i = 0; i < window.axes(); ++i) {
    const int end = x.size(i - window.axes()) + declared_pad[i];
    std::vector<float> factors;
    for (int start = -window.pad_before[i]; const Ints& taps : reaches[i]) {
      const auto real = static_cast<int>(std::ssize(taps) - std::ranges::count(taps, -1));
      const int padded = std::min(window.kernel[i], CeilDiv(end - start, window.dilation[i]));
      const int counted = divisor ? 1 : count_padding ? padded : real;
      factors.push_back(static_cast<float>(native ? window.kernel[i] : real) /
                        static_cast<float>(counted));
      start += window.stride[i];
    }
    if (std::ranges::count(factors, factors[0]) == std::ssize(factors)) factors.resize(1);
    correction = Unsqueeze(correction, -1) *
                 Floats(x.builder(), {static_cast<int>(factors.size())}, factors);
  }
  return AsNumber(correction) == 1 ? pooled : pooled * correction;
}

Value AdaptiveAveragePool(const Value& x, const Ints& sizes) {
  if (const auto window = EvenWindow(x, sizes))
    return AveragePool(x, *window, false, true, std::nullopt);
  return PoolByAxes(x, AdaptiveReaches(x, sizes), true);
}

Value UnfoldWindows(const Value& x, const WindowSpec& window) {
  window.Check();
  const Value table = SwapAxes(FlatReach(x.builder(), x.shape(), Reaches(x.shape(), window)), 0, 1);
  return Flatten(Take(WithZeroAtEnd(Flatten(x, -window.axes(), -1), -1), -1, table), -3, -2);
}

Value FoldWindows(const Value& columns, const WindowSpec& window, const Ints& sizes) {
  window.Check();
  const Value table = SwapAxes(FlatReach(columns.builder(), sizes, Reaches(sizes, window)), 0, 1);
  const Value source = Flatten(Unflatten(columns, -2, {-1, table.size(0)}), -2, -1);
  Shape shape = source.shape();
  shape.back() = CheckedCount(xir::ElementCount(sizes) + 1);  // Padding lands in the last one.
  const Value zeros = Expand(Cast(Whole(columns.builder(), 0), columns.type()), shape);
  return Unflatten(Slice(Scatter(zeros, -1, Reshape(table, {-1}), source, "add"), -1, 0, -1), -1,
                   sizes);
}

}  // namespace dpuforge::frontend
