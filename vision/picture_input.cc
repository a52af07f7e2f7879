#include "vision/picture_input.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/quantize_values.h"
#include "vision/rows.h"
#include "vision/scaling.h"

namespace dpuforge::vision {
namespace {

constexpr int kPadding = 114;  // The grey of 8 bits with which YOLO models are trained.

// Fills an input of that layout with `convert(channel, value)`.
template <class T, class Out, class Convert>
void Fill(const Pixels& pixels, const Placement& placement, const PictureFormat& format,
          const Preprocessing& preprocessing, T padding, Out* out, const Convert& convert) {
  const int64_t pixel_step = format.planar ? 1 : format.channels;
  const int64_t plane = int64_t{format.width} * format.height;
  const int64_t channel_step = format.planar ? plane : 1;
  const int columns = placement.x.count();
  const auto store = [&](const T* from, int channels, int64_t step, int64_t start, int64_t count) {
    Out* const to = out + start * pixel_step;
    if (channels == 3) {
      const int first = preprocessing.bgr ? 0 : 2;
      return format.planar ? StoreColours<true>(from, step, count, first, plane, to, convert)
                           : StoreColours<false>(from, step, count, first, plane, to, convert);
    }
    for (int c = 0; c < format.channels; ++c) {
      for (int64_t x = 0; x < count; ++x)
        to[x * pixel_step + c * channel_step] = convert(c, from[x * step]);
    }
  };
  // One pixel is converted, and the run then doubles.
  const auto pad = [&](int64_t first, int64_t end) {
    if (first < end) store(&padding, 1, 1, first, 1);
    for (int c = 0; c < (format.planar ? format.channels : 1); ++c) {
      Out* const run = out + first * pixel_step + c * plane;
      for (int64_t size = 1; size < end - first; size *= 2)
        std::copy_n(run, std::min(size, end - first - size) * pixel_step, run + size * pixel_step);
    }
  };
  int64_t done = 0;
  Scale(pixels, placement, !preprocessing.pads(), format.channels == 1,
        [&](int row, const void* values, int64_t step) {
          const int64_t start =
              int64_t{placement.y.first() + row} * format.width + placement.x.first();
          pad(std::exchange(done, start + columns), start);
          store(static_cast<const T*>(values), std::min(pixels.channels, format.channels), step,
                start, columns);
        });
  pad(done, plane);
}

// In float32 and in this order, as PyTorch's usual transforms do it.
float Normalised(const Preprocessing& preprocessing, int channel, float value) {
  const auto mean = static_cast<float>(preprocessing.mean[channel % preprocessing.mean.size()]);
  const auto deviation = static_cast<float>(preprocessing.std[channel % preprocessing.std.size()]);
  return (value / static_cast<float>(preprocessing.divisor) - mean) / deviation;
}

template <class Out>
using ByteTable = std::array<Out, size_t{3} * 256>;

ByteTable<float> NormalisedLevels(const Preprocessing& preprocessing) {
  ByteTable<float> table;
  for (int i = 0; i < std::ssize(table); ++i)
    table[i] = Normalised(preprocessing, i / 256, static_cast<float>(i % 256));
  return table;
}

template <class Out>
void FillFromBytes(const Pixels& pixels, const Placement& placement, const PictureFormat& format,
                   const Preprocessing& preprocessing, const ByteTable<Out>& table, Array& array) {
  Fill<uint8_t>(pixels, placement, format, preprocessing, kPadding, array.values<Out>().data(),
                ByLevel<Out>{table.data()});
}

Placement Checked(const Pixels& pixels, const Port& input, const Preprocessing& preprocessing) {
  const PictureFormat format(input);
  if (std::cmp_greater(std::max(preprocessing.mean.size(), preprocessing.std.size()),
                       format.channels))
    throw UsageError("the model takes grey pictures; give one value for --mean and --std");
  const Placement placement({pixels.width, pixels.height}, format.size(), preprocessing);
  if ((pixels.channels != 1 && pixels.channels != 3) ||
      pixels.row_bytes < int64_t{pixels.width} * pixels.channels * (pixels.bits / 8)) {
    throw Error("a picture has 1 or 3 channels and whole rows, not {} pixels of {} in {} bytes",
                pixels.width, pixels.channels, pixels.row_bytes);
  }
  if (input.op->data_type() == xir::kUint8) {
    if (pixels.bits == 8) return placement;
    throw Error("it has {}-bit values, but input '{}' takes bytes; save it with 8 bits",
                pixels.bits, input.name);
  }
  if (preprocessing.TakesDepth(pixels.bits)) return placement;
  throw Error(
      "it has {0}-bit values, but the divisor {1} is for pictures of another depth; give the "
      "--divisor that such pictures had in training ({2}), with --bits={0}",
      pixels.bits, preprocessing.divisor,
      pixels.bits == 16 ? "65535 for their full range, 4095 for a 12-bit sensor"
                        : (pixels.bits == 8 ? "usually 255" : "1 leaves them as they are"));
}

// With a batch axis, which torchvision's detectors do without.
xir::Shape BatchOf(xir::Shape shape) {
  if (shape.size() == 3 && shape[0] != 1 && (shape[0] == 3 || shape[2] == 3))
    shape.insert(shape.begin(), 1);
  return shape;
}

bool HasColoursAt(const xir::Shape& shape, int axis) {
  return shape.size() == 4 && shape[0] == 1 && (shape[axis] == 1 || shape[axis] == 3);
}

}  // namespace

bool TakesPictures(const Port& input) {
  const xir::Shape shape = BatchOf(input.shape);
  return (HasColoursAt(shape, 1) || HasColoursAt(shape, 3)) &&
         (input.op->data_type() == xir::kUint8 || input.levels || input.dtype.starts_with("float"));
}

PictureFormat::PictureFormat(const Port& input) {
  if (!TakesPictures(input)) {
    throw Error("input '{}' is {} of shape {}, which is not a picture; give .npy files", input.name,
                input.dtype, ListText(input.shape));
  }
  const xir::Shape shape = BatchOf(input.shape);
  planar = HasColoursAt(shape, 1);
  width = shape[planar ? 3 : 2];
  height = shape[planar ? 2 : 1];
  channels = shape[planar ? 1 : 3];
}

Array PictureToInput(const Pixels& pixels, const Port& input, const Preprocessing& preprocessing) {
  const Placement placement = Checked(pixels, input, preprocessing);
  const PictureFormat format(input);
  if (input.op->data_type() == xir::kUint8) {
    Array bytes(input.shape, xir::kUint8);
    Fill<uint8_t>(pixels, placement, format, preprocessing, kPadding,
                  bytes.values<uint8_t>().data(), [](int, uint8_t level) { return level; });
    return bytes;
  }
  Array array(input.shape, xir::kFloat32);
  float* const out = array.values<float>().data();
  const auto normalise = [&](int c, float value) { return Normalised(preprocessing, c, value); };
  const double grey = preprocessing.divisor * kPadding / 255;
  if (pixels.bits == 8) {
    FillFromBytes(pixels, placement, format, preprocessing, NormalisedLevels(preprocessing), array);
  } else if (pixels.bits == 16) {
    const auto padding = static_cast<uint16_t>(std::lrint(std::min<double>(grey, UINT16_MAX)));
    Fill(pixels, placement, format, preprocessing, padding, out, normalise);
  } else {
    Fill(pixels, placement, format, preprocessing, static_cast<float>(grey), out, normalise);
  }
  return array;
}

bool IsPreparedAsStored(const Port& input, int bits) {
  const bool interleaves = PictureFormat(input).planar && input.order == xir::Ints{0, 2, 3, 1};
  return bits <= 8 && input.op->data_type() == xir::kFixed8 && (interleaves || input.order.empty());
}

PreparedPicture PreparePicture(const Pixels& pixels, const Port& input,
                               const Preprocessing& preprocessing) {
  const Placement placement = Checked(pixels, input, preprocessing);
  if (!IsPreparedAsStored(input, pixels.bits))
    return {PictureToInput(pixels, input, preprocessing), placement};
  PictureFormat stored(input);
  if (!input.order.empty()) stored.planar = false;
  ByteTable<int8_t> table;
  QuantizeValues(NormalisedLevels(preprocessing), PositionOf(*input.op), table.data(), input.name);
  Array array(input.op->shape(), xir::kFixed8);
  FillFromBytes(pixels, placement, stored, preprocessing, table, array);
  return {std::move(array), placement};
}

Work PictureWork(std::array<int, 2> picture, const Port& input,
                 const Preprocessing& preprocessing) {
  const PictureFormat format(input);
  const Placement placement(picture, format.size(), preprocessing);
  const int bits = std::max(preprocessing.bits, 8);
  Work work = ScalingWork({nullptr, picture[0], picture[1], 3, 0, bits}, placement,
                          !preprocessing.pads(), format.channels == 1);
  const double values = 1.0 * placement.x.count() * placement.y.count() * format.channels;
  // Deeper values are divided twice, as the table's entries are.
  work.Add(Effort::kScalarStep, 4 * (bits == 8 ? std::tuple_size_v<ByteTable<float>> : values));
  work.Add(Effort::kLevel, values);
  // The array is cleared, and then filled.
  const bool bytes = IsPreparedAsStored(input, bits) || input.op->data_type() == xir::kUint8;
  work.bytes += 2.0 * format.width * format.height * format.channels * (bytes ? 1 : sizeof(float));
  return work;
}

}  // namespace dpuforge::vision
