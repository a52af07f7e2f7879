// Convolutions, pools, resizing, dense and recurrent layers. The algebra has the channels first, so
// each layer is imported between transposes that cancel its own at once.
#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "frontend/algebra/products.h"
#include "frontend/algebra/resizing.h"
#include "frontend/algebra/windows.h"
#include "frontend/tflite/rules.h"

namespace dpuforge::frontend::tflite {
namespace {

using schema::Options;
using schema::Padding;

Value Planes(const Value& x) { return MoveAxis(x, -1, 1); }
Value Pixels(const Value& planes) { return MoveAxis(planes, 1, -1); }

// Of a kernel that slides over those `extents`. An odd pad goes to the far side.
WindowSpec WindowOf(Padding padding, const Shape& extents, Ints kernel, Ints stride,
                    Ints dilation = {1, 1}) {
  const size_t axes = stride.size();
  WindowSpec window = {std::move(kernel), std::move(stride), std::move(dilation), Ints(axes),
                       Ints(axes)};
  window.Check();
  for (int i = 0; padding == Padding::SAME && i < window.axes(); ++i) {
    const int64_t extent = CheckedCount(extents.at(i + 1));
    const int64_t reach =
        (CeilDiv<int64_t>(extent, window.stride[i]) - 1) * window.stride[i] + window.span(i);
    const int pads = CheckedCount(std::max<int64_t>(reach - extent, 0));
    window.pad_before[i] = pads / 2;
    window.pad_after[i] = pads - pads / 2;
  }
  return window;
}

// `weights` are [out][in / groups][kernel].
Value Convolution(const Node& n, const Value& weights, Padding padding, Ints stride,
                  Ints dilation) {
  if (weights.rank() == 0) throw Error("its weights have no axes");
  const Ints kernel(weights.shape().begin() + 2, weights.shape().end());
  const WindowSpec window =
      WindowOf(padding, n.x().shape(), kernel, std::move(stride), std::move(dilation));
  return Pixels(Convolve(Planes(n.x()), weights, n.OptionalInput(2), window,
                         n.x().size(-1) / std::max(weights.size(1), 1), false));
}

template <class Table>
Rule Convolving(std::string_view names, Options kind, const Ints& weight_order) {
  return {names, [=](const Node& n) {
            const auto& o = n.Options<Table>(kind);
            return Activated(
                Convolution(n, Permute(n.Input(1), weight_order), o.padding(),
                            {o.stride_h(), o.stride_w()}, {o.dilation_h(), o.dilation_w()}),
                o.activation());
          }};
}

Results VolumeConvolution(const Node& n) {
  const auto& o = n.Options<schema::Conv3D>(Options::Conv3D);
  return Activated(Convolution(n, Permute(n.Input(1), {4, 3, 0, 1, 2}), o.padding(),
                               {o.stride_d(), o.stride_h(), o.stride_w()},
                               {o.dilation_d(), o.dilation_h(), o.dilation_w()}),
                   o.activation());
}

// It is the gradient of a convolution over a map of the result's `shape`.
Value Spread(const Value& x, const Value& weights, const OptionalValue& bias, Padding padding,
             const Ints& stride, const Shape& shape) {
  WindowSpec window = WindowOf(padding, shape, {weights.size(1), weights.size(2)}, stride);
  for (int i = 0; i < 2; ++i) {
    const int full = CheckedCount(int64_t{x.size(i + 1) - 1} * stride[i] + window.kernel[i]);
    window.pad_after[i] = full - window.pad_before[i] - CheckedCount(shape.at(i + 1));
  }
  return Pixels(Convolve(Planes(x), Permute(weights, {3, 0, 1, 2}), bias, window, 1, true));
}

Results TransposedConvolution(const Node& n) {
  const auto& o = n.Options<schema::TransposeConv>(Options::TransposeConv);
  return Activated(Spread(n.Input(2), n.Input(1), n.OptionalInput(3), o.padding(),
                          {o.stride_h(), o.stride_w()}, n.IntList(0)),
                   o.activation());
}

// MediaPipe's. Its options are three int32: 1 for SAME, and the strides across and down.
Results MediaPipeTransposed(const Node& n) {
  const std::vector<uint8_t> bytes = n.file.Read(n.op.custom_options());
  std::array<int32_t, 3> options = {};
  if (bytes.size() < sizeof(options)) throw Error("its options are cut short");
  std::memcpy(options.data(), bytes.data(), sizeof(options));
  const bool same = options[0] == 1;
  const Ints stride = {options[2], options[1]};
  Shape shape = {1};
  for (int axis = 1; axis <= 2; ++axis) {
    const int64_t step = stride[axis - 1];
    const int64_t kernel = n.Input(1).size(axis);
    shape.push_back(
        CheckedCount((n.x().size(axis) - 1) * step + (same ? std::min(step, kernel) : kernel)));
  }
  return Spread(n.x(), n.Input(1), n.OptionalInput(2), same ? Padding::SAME : Padding::VALID,
                stride, shape);
}

Rule Pooling(std::string_view names, Value (*pool)(const Value& planes, const WindowSpec&)) {
  return {names, [pool](const Node& n) {
            const auto& o = n.Options<schema::Pool2D>(Options::Pool2D);
            const WindowSpec window =
                WindowOf(o.padding(), n.x().shape(), {o.kernel_h(), o.kernel_w()},
                         {o.stride_h(), o.stride_w()});
            return Activated(Pixels(pool(Planes(n.x()), window)), o.activation());
          }};
}

Value Average(const Value& planes, const WindowSpec& window) {
  return AveragePool(planes, window, false, false, std::nullopt);
}

// TFLite computes positions in float32, and that rounding decides which pixel is nearest.
Taps AxisTaps(int inputs, int outputs, Filter::Kind kind, bool corners, bool centres) {
  const int ends = corners && outputs > 1 ? 1 : 0;
  const float step = static_cast<float>(inputs - ends) / static_cast<float>(outputs - ends);
  return FilterTaps(inputs, outputs, {kind}, [&](int j) {
    const float position = (static_cast<float>(j) + (centres ? 0.5F : 0)) * step;
    if (kind == Filter::Kind::kNearest) return corners ? std::round(position) : position;
    return position - (centres ? 0.5F : 0);
  });
}

template <class Table>
Rule Resizing(std::string_view names, Options options, Filter::Kind kind) {
  return {names, [=](const Node& n) {
            const auto& o = n.Options<Table>(options);
            const Ints sizes = n.IntList(1);
            std::vector<Taps> taps;
            taps.reserve(2);
            for (int i = 0; i < 2; ++i) {
              taps.push_back(AxisTaps(n.x().size(i + 1), CheckedCount(sizes.at(i)), kind,
                                      o.align_corners(), o.half_pixel_centres()));
            }
            const bool blends = kind != Filter::Kind::kNearest;
            return Pixels(Resize(Planes(blends ? ToFloat(n.x()) : n.x()), taps));
          }};
}

Results Dense(const Node& n) {
  const auto& o = n.Options<schema::FullyConnected>(Options::FullyConnected);
  if (o.weights_format() != 0) throw Unsupported("its weights are shuffled for one processor");
  const Value rows = o.keep_axes() ? n.x() : Reshape(n.x(), {-1, n.Input(1).size(-1)});
  return Activated(Linear(rows, n.Input(1), n.OptionalInput(2)), o.activation());
}

Results Product(const Node& n) {
  const auto& o = n.Options<schema::BatchMatmul>(Options::BatchMatmul);
  return Matmul(o.transpose_a() ? SwapAxes(n.x(), -2, -1) : n.x(),
                o.transpose_b() ? SwapAxes(n.Input(1), -2, -1) : n.Input(1));
}

// Each kind of weight is four inputs, one for each gate, in the order that PyTorch has too.
Results Lstm(const Node& n) {
  enum Input : uint8_t {
    kOfInput = 1,
    kOfState = 5,
    kPeepholes = 9,
    kBiases = 12,
    kProjection = 16,
    kProjectionBias,
    kOutputState,
    kCellState,
    kNorms
  };
  const auto& o = n.Options<schema::SequenceLstm>(Options::SequenceLstm);
  if (!n.OptionalInput(kOfInput) || n.OptionalInput(kPeepholes + 1) ||
      n.OptionalInput(kNorms + 1) || n.OptionalInput(kProjectionBias) || o.diagonal_weights() ||
      o.projection_limit() > 0 || o.activation() != schema::Activation::TANH)
    throw Unsupported("it is not a plain LSTM with tanh");
  const auto gates = [&](size_t first) {
    return Concat({n.Input(first), n.Input(first + 1), n.Input(first + 2), n.Input(first + 3)}, 0);
  };
  const auto time_first = [&](const Value& x) { return o.time_major() ? x : SwapAxes(x, 0, 1); };
  const Value x = time_first(n.x());
  const RecurrentLayer layer = {.cell = "LSTM",
                                .reverse = false,
                                .input_weights = gates(kOfInput),
                                .state_weights = gates(kOfState),
                                .input_bias = gates(kBiases),
                                .projection = n.OptionalInput(kProjection),
                                .cell_limit = o.cell_limit()};
  const auto state = [&](size_t index) { return Reshape(n.Input(index), {x.size(1), -1}); };
  return time_first(Recur(layer, x, {state(kOutputState), state(kCellState)}).at(0));
}

}  // namespace

std::vector<Rule> LayerRules() {
  return {
      Convolving<schema::Conv2D>("CONV_2D", Options::Conv2D, {0, 3, 1, 2}),
      Convolving<schema::DepthwiseConv2D>("DEPTHWISE_CONV_2D", Options::DepthwiseConv2D,
                                          {3, 0, 1, 2}),
      {"CONV_3D", VolumeConvolution},
      {"TRANSPOSE_CONV", TransposedConvolution},
      {"Convolution2DTransposeBias", MediaPipeTransposed},
      Pooling("MAX_POOL_2D",
              [](const Value& x, const WindowSpec& window) { return MaxPool(x, window, false); }),
      Pooling("AVERAGE_POOL_2D", Average),
      Pooling("L2_POOL_2D",
              [](const Value& x, const WindowSpec& window) {
                return Function("sqrt", Average(x * x, window));
              }),
      Resizing<schema::ResizeBilinear>("RESIZE_BILINEAR", Options::ResizeBilinear,
                                       Filter::Kind::kLinear),
      Resizing<schema::ResizeNearest>("RESIZE_NEAREST_NEIGHBOR", Options::ResizeNearest,
                                      Filter::Kind::kNearest),
      {"FULLY_CONNECTED", Dense},
      {"BATCH_MATMUL", Product},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", Lstm},
  };
}

}  // namespace dpuforge::frontend::tflite
