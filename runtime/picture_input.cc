#include "runtime/picture_input.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>
#include <utility>

#include "base/text.h"

namespace dpuforge {
namespace {

// One axis of a picture is scaled from `source` pixels to `scaled`, whose central `kept` are used.
struct Axis {
  int source;
  double scaled;
  int kept;

  [[nodiscard]] double step() const { return source / scaled; }
  // A tie goes to the even side, as in CenterCrop.
  [[nodiscard]] double skipped() const { return std::nearbyint((scaled - kept) / 2); }
};

std::pair<Axis, Axis> AxesOf(int width, int height, const PictureFormat& format,
                             const Preprocessing& preprocessing) {
  if (width < 1 || height < 1)
    throw Error("the picture has {}x{} pixels; check that it was read", width, height);
  Axis x = {width, 1.0 * format.width, format.width};
  Axis y = {height, 1.0 * format.height, format.height};
  if (preprocessing.fit != "crop" || (!preprocessing.crop && width == x.kept && height == y.kept))
    return {x, y};
  // Rounded down as timm does it, but 224 / (224 / 232) must stay 232.
  const double share = preprocessing.crop.value_or(Preprocessing::kUsualCrop);
  for (Axis* axis : {&x, &y}) axis->scaled = std::floor(axis->kept / share + 0.01);
  if (x.scaled * height >= y.scaled * width) {
    y.scaled = std::floor(x.scaled * height / width);
  } else {
    x.scaled = std::floor(y.scaled * width / height);
  }
  return {x, y};
}

// The source pixels that make one pixel of the result.
struct Taps {
  int first;
  std::vector<float> weights;
};

// A triangle, which is widened to the step when the picture shrinks.
std::vector<Taps> TapsOf(const Axis& axis) {
  const double reach = std::max(axis.step(), 1.0);
  std::vector<Taps> all(axis.kept);
  for (int i = 0; i < axis.kept; ++i) {
    const double centre = (axis.skipped() + i + 0.5) * axis.step() - 0.5;
    Taps& taps = all[i];
    taps.first = static_cast<int>(std::max(std::floor(centre - reach) + 1, 0.0));
    float sum = 0;
    for (int at = taps.first; at < axis.source && at < centre + reach; ++at)
      sum += taps.weights.emplace_back(static_cast<float>(1 - std::abs(at - centre) / reach));
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

// Adds up the rows that make one row of the result, from value `first` of each on.
template <class T>
void BlendRows(const Pixels& pixels, const Taps& taps, int64_t first, std::span<float> blend) {
  std::ranges::fill(blend, 0.0F);
  for (int64_t y = taps.first; const float weight : taps.weights) {
    const T* row = reinterpret_cast<const T*>(pixels.data + y++ * pixels.row_bytes) + first;
    for (size_t i = 0; i < blend.size(); ++i) blend[i] += weight * static_cast<float>(row[i]);
  }
}

// Blue, green and red of one pixel of the result. A grey model has its value in all three.
template <int kChannels>
std::array<float, 3> BlendColumns(const float* from, const Taps& taps, bool to_grey) {
  std::array<float, 3> colour = {};
  for (const float weight : taps.weights) {
    for (int c = 0; c < kChannels; ++c) colour[c] += weight * *from++;
  }
  if (kChannels == 1) {
    colour.fill(float{colour[0]});
  } else if (to_grey) {
    colour.fill(0.114F * colour[0] + 0.587F * colour[1] + 0.299F * colour[2]);
  }
  return colour;
}

// Fills the input with `convert(channel, value)`. The values of integer pictures stay whole.
template <class T, class Out, class Convert>
void Resample(const Pixels& pixels, const PictureFormat& format, const Preprocessing& preprocessing,
              std::span<Out> out, const Convert& convert) {
  const auto [x_axis, y_axis] = AxesOf(pixels.width, pixels.height, format, preprocessing);
  const std::vector<Taps> columns = TapsOf(x_axis);
  const int64_t left = columns.front().first;
  const int64_t right = columns.back().first + std::ssize(columns.back().weights);
  std::vector<float> blend((right - left) * pixels.channels);
  const int64_t pixel_step = format.planar ? 1 : format.channels;
  const int64_t channel_step = format.planar ? int64_t{format.width} * format.height : 1;
  int64_t at = 0;
  for (const Taps& rows : TapsOf(y_axis)) {
    BlendRows<T>(pixels, rows, left * pixels.channels, blend);
    for (const Taps& taps : columns) {
      const float* from = &blend[(taps.first - left) * pixels.channels];
      const std::array<float, 3> colour = pixels.channels == 1
                                              ? BlendColumns<1>(from, taps, false)
                                              : BlendColumns<3>(from, taps, format.channels == 1);
      for (int c = 0; c < format.channels; ++c) {
        const float value = colour[preprocessing.bgr ? c : 2 - c];
        out[at + c * channel_step] =
            convert(c, static_cast<T>(value + (std::is_integral_v<T> ? 0.5F : 0.0F)));
      }
      at += pixel_step;
    }
  }
}

void CheckPixels(const Pixels& pixels, const Port& input, const Preprocessing& preprocessing) {
  if ((pixels.channels != 1 && pixels.channels != 3) ||
      pixels.row_bytes < int64_t{pixels.width} * pixels.channels * (pixels.bits / 8)) {
    throw Error("a picture has 1 or 3 channels and whole rows, not {} pixels of {} in {} bytes",
                pixels.width, pixels.channels, pixels.row_bytes);
  }
  if (input.op->data_type() == xir::kUint8) {
    if (pixels.bits == 8) return;
    throw Error("it has {}-bit values, but input '{}' takes bytes; save it with 8 bits",
                pixels.bits, input.name);
  }
  if (preprocessing.TakesDepth(pixels.bits)) return;
  throw Error(
      "it has {0}-bit values, but the divisor {1} is for pictures of another depth; give the "
      "--divisor that such pictures had in training ({2}), with --bits={0}",
      pixels.bits, preprocessing.divisor,
      pixels.bits == 16 ? "65535 for their full range, 4095 for a 12-bit sensor"
                        : (pixels.bits == 8 ? "usually 255" : "1 leaves them as they are"));
}

}  // namespace

PictureFormat::PictureFormat(const Port& input) {
  const xir::Shape& shape = input.shape;
  const auto is_colour_axis = [&](int axis) {
    return shape.size() == 4 && shape[0] == 1 && (shape[axis] == 1 || shape[axis] == 3);
  };
  planar = is_colour_axis(1);
  if ((!planar && !is_colour_axis(3)) ||
      (input.op->data_type() != xir::kUint8 && !input.dtype.starts_with("float"))) {
    throw Error("input '{}' is {} of shape {}, which is not a picture; give .npy files", input.name,
                input.dtype, ListText(shape));
  }
  width = shape[planar ? 3 : 2];
  height = shape[planar ? 2 : 1];
  channels = shape[planar ? 1 : 3];
}

PictureWindow WindowOf(int width, int height, const PictureFormat& format,
                       const Preprocessing& preprocessing) {
  const auto part = [](const Axis& axis) {
    const int size = std::max(1, static_cast<int>(std::lrint(axis.kept * axis.step())));
    const int first = static_cast<int>(std::lrint(axis.skipped() * axis.step()));
    return std::pair(std::min(first, axis.source - size), size);
  };
  const auto [x, y] = AxesOf(width, height, format, preprocessing);
  return {part(x).first, part(y).first, part(x).second, part(y).second};
}

Array PictureToInput(const Pixels& pixels, const Port& input, const Preprocessing& preprocessing) {
  const PictureFormat format(input);
  if (std::cmp_greater(std::max(preprocessing.mean.size(), preprocessing.std.size()),
                       format.channels))
    throw UsageError("the model takes grey pictures; give one value for --mean and --std");
  CheckPixels(pixels, input, preprocessing);
  if (input.op->data_type() == xir::kUint8) {
    Array bytes(input.shape, xir::kUint8);
    Resample<uint8_t>(pixels, format, preprocessing, bytes.values<uint8_t>(),
                      [](int, uint8_t level) { return level; });
    return bytes;
  }
  // In float32 and in this order, as PyTorch's usual transforms do it.
  const auto normalise = [&](int c, float value) {
    const auto mean = static_cast<float>(preprocessing.mean[c % preprocessing.mean.size()]);
    const auto deviation = static_cast<float>(preprocessing.std[c % preprocessing.std.size()]);
    return (value / static_cast<float>(preprocessing.divisor) - mean) / deviation;
  };
  Array array(input.shape, xir::kFloat32);
  if (pixels.bits == 8) {
    std::array<std::array<float, 256>, 3> table;
    for (int c = 0; c < 3; ++c) {
      for (int level = 0; level < 256; ++level)
        table[c][level] = normalise(c, static_cast<float>(level));
    }
    Resample<uint8_t>(pixels, format, preprocessing, array.values<float>(),
                      [&](int c, uint8_t level) { return table[c][level]; });
  } else if (pixels.bits == 16) {
    Resample<uint16_t>(pixels, format, preprocessing, array.values<float>(), normalise);
  } else {
    Resample<float>(pixels, format, preprocessing, array.values<float>(), normalise);
  }
  return array;
}

}  // namespace dpuforge
