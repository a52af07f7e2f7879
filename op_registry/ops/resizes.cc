// Nearest and bilinear resizing of NHWC maps, float and int8.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/math.h"
#include "base/vectorised.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/ops/families.h"
#include "op_registry/registry.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

// An output index reads `low` and `high`, the latter with `share` parts of its axis's `parts`.
struct Sample {
  int low;
  int high;
  int64_t share;
};

struct AxisSamples {
  std::vector<Sample> samples;
  int64_t parts;
};

// Coordinates are exact fractions, so that no result depends on floating-point rounding.
AxisSamples SamplesOf(const xir::Op& op, int axis) {
  const int64_t in = op.input().shape()[axis];
  const int64_t out = op.shape()[axis];
  // AMD's DPU keeps the first pixel of each cell when it shrinks a map, whatever the attributes.
  const ResizeMode mode =
      op.type() == "downsample-fix" ? ResizeMode{true, false, false} : ResizeModeOf(op);
  const bool corners = mode.aligns_corners;
  const bool centres = !corners && mode.half_pixel_centres;
  const int64_t step = corners ? in - 1 : in;
  AxisSamples result = {{}, 2 * (corners ? std::max<int64_t>(out - 1, 1) : out)};
  const auto inside = [&](int64_t index) {
    return static_cast<int>(std::clamp<int64_t>(index, 0, in - 1));
  };
  for (int64_t j = 0; j < out; ++j) {
    const int64_t scaled = (2 * j + (centres ? 1 : 0)) * step;
    if (mode.nearest) {
      const int index = inside((scaled + (corners ? result.parts / 2 : 0)) / result.parts);
      result.samples.push_back({index, index, 0});
    } else {
      const int64_t source = scaled - (centres ? result.parts / 2 : 0);
      const int64_t low = FloorDiv(source, result.parts);
      result.samples.push_back({inside(low), inside(low + 1), FloorMod(source, result.parts)});
    }
  }
  return result;
}

// The four pixels round an output, and the parts of each along the row and down the column.
template <class T>
struct Corners {
  std::array<const T*, 4> pixels;
  std::array<double, 2> across;
  std::array<double, 2> down;
  double parts;

  [[nodiscard]] double Blend(int64_t c) const {
    return (down[0] * (across[0] * pixels[0][c] + across[1] * pixels[1][c]) +
            down[1] * (across[0] * pixels[2][c] + across[1] * pixels[3][c])) /
           parts;
  }
};

DPUFORGE_VECTORISED void Blend(Corners<float> corners, int64_t channels, int /*shift*/,
                               float* __restrict out) {
  for (int64_t c = 0; c < channels; ++c) out[c] = static_cast<float>(corners.Blend(c));
}

DPUFORGE_VECTORISED void Blend(Corners<int8_t> corners, int64_t channels, int shift,
                               int8_t* __restrict out) {
  const double scale = std::ldexp(1.0, -shift);
  for (int64_t c = 0; c < channels; ++c) out[c] = dpu::Quantize(corners.Blend(c), scale);
}

template <class T>
Kernel Interpolating(const xir::Op& op) {
  return [rows = SamplesOf(op, 1), columns = SamplesOf(op, 2), input = op.input().shape(),
          shift = std::is_integral_v<T> ? RescaleShift(op.input(), op) : 0](const Call& call) {
    const int64_t channels = input[3];
    const int height = static_cast<int>(rows.samples.size());
    const auto parts = [](const AxisSamples& axis, const Sample& sample) {
      return std::array{static_cast<double>(axis.parts - sample.share),
                        static_cast<double>(sample.share)};
    };
    call.pool.ParallelFor(input[0] * height, [&](int index) {
      const Sample& y = rows.samples[index % height];
      const T* image = call.In<T>() + int64_t{index / height} * input[1] * input[2] * channels;
      const auto pixel = [&](int64_t row, int column) {
        return image + (row * input[2] + column) * channels;
      };
      T* out = call.Out<T>() + index * std::ssize(columns.samples) * channels;
      for (const Sample& x : columns.samples) {
        if (x.share != 0 || y.share != 0) {
          Blend({{pixel(y.low, x.low), pixel(y.low, x.high), pixel(y.high, x.low),
                  pixel(y.high, x.high)},
                 parts(columns, x),
                 parts(rows, y),
                 static_cast<double>(rows.parts * columns.parts)},
                channels, shift, out);
        } else if (shift == 0) {
          std::copy_n(pixel(y.low, x.low), channels, out);
        } else if constexpr (std::is_integral_v<T>) {
          RescaleValues(pixel(y.low, x.low), channels, shift, out);
        }
        out += channels;
      }
    });
  };
}

// Four pixels are blended in double.
Work ResizeWork(const xir::Op& op) {
  if (op.type() == "downsample-fix" || ResizeModeOf(op).nearest)
    return CopyWork(Elements(op), op.data_type(), op.shape().back());
  return Work({{Effort::kVectorStep, 8 * Elements(op)},
               {Effort::kQuantize, IsFixedPoint(op) ? 2 * Elements(op) : 0},
               {Effort::kScalarStep, 8 * Elements(op) / op.shape().back()}});
}

// With a `size` argument, which AMD's quantizer may give, the stored height and width are trusted.
TensorType InferResize(const xir::Op& op, xir::DataType type) {
  (void)ResizeModeOf(op);
  xir::Shape shape = op.input().shape();
  if (shape.size() != 4 || op.input().data_type() != type)
    throw Error("its input must be an NHWC map of {}", type.name());
  if (!op.inputs("size").empty() && op.rank() == 4)
    return {{shape[0], op.shape()[1], op.shape()[2], shape[3]}, type};
  const auto& scale = op.attr<std::vector<float>>("scale");
  if (scale.size() != 2) throw Error("scale must hold two factors, width first");
  for (const int axis : {1, 2}) {
    const auto input = static_cast<float>(shape[axis]);
    const float extent = op.type() == "downsample-fix" ? std::ceil(input / scale[2 - axis])
                                                       : input * scale[2 - axis];
    if (std::isnan(extent) || extent < 1 || extent >= 1e9F)
      throw Error("scale {} leaves no valid size", scale[2 - axis]);
    shape[axis] = static_cast<int>(extent);
  }
  return {shape, type};
}

}  // namespace

OpDef Resize(const char* type, const char* doc, xir::DataType data_type) {
  return {.type = type,
          .doc = doc,
          .args = {{}, {.name = "size", .min = 0}},
          .layout = Layout::kFixed,
          .in_xir = true,
          .infer = [data_type](const xir::Op& op) { return InferResize(op, data_type); },
          .prepare = data_type == xir::kFloat32 ? Interpolating<float> : Interpolating<int8_t>,
          .work = ResizeWork};
}

std::vector<OpDef> Resizes() {
  return {Resize("resize", "Nearest or bilinear resizing by `scale`.", xir::kFloat32)};
}

}  // namespace dpuforge::ops
