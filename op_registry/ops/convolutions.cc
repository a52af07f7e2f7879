// Plain, depthwise and transposed convolutions, float and int8.
#include <algorithm>

#include "base/math.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/gemm.h"
#include "op_registry/ops/families.h"
#include "op_registry/window.h"

namespace dpuforge::ops {
namespace {

struct PhasedConv : ConvShape {
  explicit PhasedConv(const xir::Op& op) : ConvShape(ReadConvShape(op)) {}

  std::vector<Phase> row_phases = window.Phases(window.h);
  std::vector<Phase> column_phases = window.Phases(window.w);
};

// Adds one input pixel, under one tap of the kernel, to the sums of all output channels.
template <class T, class Sum>
void AddTap(const ConvShape& conv, const T* pixel, const T* weights, int tap, Sum* sums) {
  const int64_t taps = conv.window.taps();
  const int outputs = conv.group_outputs();
  if (conv.depthwise) {
    for (int j = 0; j < outputs; ++j) {
      const T* w = weights + (j * taps + tap) * conv.in_channels;
      for (int c = 0; c < conv.in_channels; ++c) sums[c * outputs + j] += pixel[c] * w[c];
    }
    return;
  }
  const int inputs = conv.group_inputs();
  for (int o = 0; o < conv.out_channels; ++o) {
    const T* x = pixel + o / outputs * inputs;
    const T* w = weights + (o * taps + tap) * inputs;
    Sum sum = 0;
    for (int c = 0; c < inputs; ++c) sum += x[c] * w[c];
    sums[o] += sum;
  }
}

// The definition, spelled out. `finish` turns a channel's sum into its output.
template <class T, class Sum, class Finish>
void ConvolveDirectly(const PhasedConv& conv, const Call& call, const Finish& finish) {
  const Window& window = conv.window;
  call.pool.ParallelFor(
      conv.batch * window.h.output, conv.out_channels * int64_t{sizeof(Sum)},
      [&](int index, std::byte* scratch) {
        const int y = index % window.h.output;
        const Phase& rows = conv.row_phases[y % conv.row_phases.size()];
        const T* image = call.In<T>() + int64_t{index / window.h.output} * window.h.input *
                                            window.w.input * conv.in_channels;
        T* out = call.Out<T>() + int64_t{index} * window.w.output * conv.out_channels;
        const std::span sums(reinterpret_cast<Sum*>(scratch), conv.out_channels);
        for (int x = 0; x < window.w.output; ++x) {
          const Phase& columns = conv.column_phases[x % conv.column_phases.size()];
          std::ranges::fill(sums, 0);
          for (const Phase::Tap& j : rows.taps) {
            const int row = y / rows.output_step * rows.input_step + j.offset;
            if (row < 0 || row >= window.h.input) continue;
            for (const Phase::Tap& i : columns.taps) {
              const int column = x / columns.output_step * columns.input_step + i.offset;
              if (column < 0 || column >= window.w.input) continue;
              AddTap(conv, image + (int64_t{row} * window.w.input + column) * conv.in_channels,
                     call.In<T>(1), j.index * window.w.kernel + i.index, sums.data());
            }
          }
          for (int o = 0; o < conv.out_channels; ++o) *out++ = finish(sums[o], o);
        }
      });
}

// One phase of a float convolution as matrix products: each output pixel's window becomes a row.
class PhaseProduct {
 public:
  PhaseProduct(const ConvShape& conv, const Phase& rows, const Phase& columns, const Call& call)
      : conv_(conv),
        rows_(rows),
        columns_(columns),
        call_(call),
        depth_(std::ssize(rows.taps) * std::ssize(columns.taps) * conv.group_inputs()) {}

  void Run() {
    const float* weights = conv_.window.transposed ? GatherWeights() : call_.In<float>(1);
    const int64_t pixels = int64_t{conv_.batch} * rows_.count * columns_.count;
    const int64_t tile = CeilDiv(pixels, CeilDiv(pixels, kTilePixels));
    call_.pool.ParallelFor(static_cast<int>(CeilDiv(pixels, tile)), [&](int index) {
      RunTile(weights, index * tile, std::min(tile, pixels - index * tile));
    });
  }

 private:
  static constexpr int64_t kTilePixels = 256;

  const float* GatherWeights() {
    const int inputs = conv_.group_inputs();
    for (int64_t o = 0; o < conv_.out_channels; ++o) {
      for (const Phase::Tap& j : rows_.taps) {
        for (const Phase::Tap& i : columns_.taps) {
          const float* tap =
              call_.In<float>(1) +
              (o * conv_.window.taps() + j.index * conv_.window.w.kernel + i.index) * inputs;
          phase_weights_.insert(phase_weights_.end(), tap, tap + inputs);
        }
      }
    }
    return phase_weights_.data();
  }

  struct Pixel {
    int64_t image;
    int row;
    int column;
  };
  [[nodiscard]] Pixel Locate(int64_t pixel) const {
    const int64_t line = pixel / columns_.count;
    return {line / rows_.count, static_cast<int>(line % rows_.count),
            static_cast<int>(pixel % columns_.count)};
  }

  void GatherWindow(const Pixel& pixel, int group, float* out) const {
    const Window& window = conv_.window;
    const int inputs = conv_.group_inputs();
    for (const Phase::Tap& j : rows_.taps) {
      const int row = pixel.row * rows_.input_step + j.offset;
      for (const Phase::Tap& i : columns_.taps) {
        const int column = pixel.column * columns_.input_step + i.offset;
        if (row < 0 || row >= window.h.input || column < 0 || column >= window.w.input) {
          out = std::fill_n(out, inputs, 0.0F);
          continue;
        }
        const int64_t position = (pixel.image * window.h.input + row) * window.w.input + column;
        out = std::copy_n(call_.In<float>() + position * conv_.in_channels + group * inputs, inputs,
                          out);
      }
    }
  }

  void RunTile(const float* weights, int64_t first, int64_t count) const {
    thread_local std::vector<float> windows;
    thread_local std::vector<float> sums;
    const int64_t channels = conv_.out_channels;
    const int64_t outputs = conv_.group_outputs();
    windows.resize(std::max<size_t>(windows.size(), count * depth_));
    sums.assign(count * channels, 0);
    for (int group = 0; group < conv_.groups && depth_ > 0; ++group) {
      for (int64_t p = 0; p < count; ++p)
        GatherWindow(Locate(first + p), group, &windows[p * depth_]);
      Gemm(count, outputs, depth_, {windows.data(), depth_},
           {weights + group * outputs * depth_, depth_, true}, &sums[group * outputs], channels);
    }
    const float* bias = call_.In<float>(2);
    for (int64_t p = 0; p < count; ++p) {
      const Pixel pixel = Locate(first + p);
      const int64_t row =
          pixel.image * conv_.window.h.output + rows_.first_output + pixel.row * rows_.output_step;
      const int64_t position =
          row * conv_.window.w.output + columns_.first_output + pixel.column * columns_.output_step;
      float* out = call_.Out<float>() + position * channels;
      for (int64_t o = 0; o < channels; ++o)
        out[o] = sums[p * channels + o] + (bias != nullptr ? bias[o] : 0);
    }
  }

  const ConvShape& conv_;
  const Phase& rows_;
  const Phase& columns_;
  const Call& call_;
  int64_t depth_;
  std::vector<float> phase_weights_;
};

Kernel FloatConvolution(const xir::Op& op) {
  return [conv = PhasedConv(op)](const Call& call) {
    if (conv.depthwise) {
      const float* bias = call.In<float>(2);
      ConvolveDirectly<float, float>(
          conv, call, [&](float sum, int o) { return bias != nullptr ? sum + bias[o] : sum; });
      return;
    }
    for (const Phase& rows : conv.row_phases) {
      for (const Phase& columns : conv.column_phases) PhaseProduct(conv, rows, columns, call).Run();
    }
  };
}

Kernel FixedConvolution(const xir::Op& op) {
  return [conv = PhasedConv(op), arithmetic = ConvArithmeticOf(op)](const Call& call) {
    const auto* bias = call.In<int8_t>(2);
    ConvolveDirectly<int8_t, int64_t>(conv, call, [&](int64_t sum, int o) {
      return arithmetic.Finish(sum, bias != nullptr ? bias[o] : int8_t{0});
    });
  };
}

}  // namespace

OpDef Convolution(std::string type, std::string doc, xir::DataType data_type, WindowKind window) {
  window.family = WindowKind::kConvolution;
  return {.type = std::move(type),
          .doc = std::move(doc),
          .args = {{}, {.name = "weights"}, {.name = "bias", .min = 0}},
          .layout = Layout::kFixed,
          .window = window,
          .in_xir = true,
          .infer =
              [data_type](const xir::Op& op) {
                RequireType(op, data_type);
                const ConvShape conv = ReadConvShape(op);
                return TensorType{
                    {conv.batch, conv.window.h.output, conv.window.w.output, conv.out_channels},
                    data_type};
              },
          .prepare = data_type == xir::kFixed8 ? FixedConvolution : FloatConvolution};
}

std::vector<OpDef> Convolutions() {
  constexpr xir::DataType kType = xir::kFloat32;
  return {Convolution("conv2d", "A convolution, with `group` groups.", kType, {}),
          Convolution("depthwise-conv2d", "A convolution of each channel on its own.", kType,
                      {.depthwise = true}),
          Convolution("transposed-conv2d", "A transposed convolution; `pad` crops.", kType,
                      {.transposed = true}),
          Convolution("transposed-depthwise-conv2d",
                      "A transposed convolution of each channel on its own.", kType,
                      {.depthwise = true, .transposed = true})};
}

}  // namespace dpuforge::ops
