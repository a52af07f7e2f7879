#include "runtime/preprocessing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"

namespace dpuforge {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Preprocessing, mean, std, divisor, bgr, fit)

namespace {

constexpr double kCropShare = 0.875;

// `values` has what each of the 256 levels of channel `from` becomes.
template <class T>
void FillChannel(const Pixels& pixels, int from, const std::array<T, 256>& values, T* out,
                 int step) {
  for (int y = 0; y < pixels.height; ++y) {
    const uint8_t* row = pixels.data + y * pixels.row_bytes + from;
    for (int x = 0; x < pixels.width; ++x, out += step) *out = values[row[x * pixels.channels]];
  }
}

}  // namespace

Preprocessing Preprocessing::FromJson(const std::string& text) {
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    throw Error("the recorded preprocessing is damaged ({})", error.what());
  }
}

Preprocessing Preprocessing::FromSettings(const std::string& json) {
  const auto given = nlohmann::json::parse(json, nullptr, false);
  if (!given.is_object()) throw Error("preprocessing must be a dictionary of finite settings");
  nlohmann::json all = Preprocessing();
  std::vector<std::string> keys;
  for (const auto& entry : all.items()) keys.push_back(entry.key());
  for (const auto& [key, value] : given.items()) {
    if (!all.contains(key)) {
      throw Error("preprocessing has no key '{}'{}; its keys are {}", key, Suggestion(key, keys),
                  Join(keys, ", "));
    }
    all[key] = all[key].is_array() && value.is_number() ? nlohmann::json::array({value}) : value;
  }
  Preprocessing settings = FromJson(all.dump());
  settings.Check();
  return settings;
}

std::string Preprocessing::ToJson() const { return nlohmann::json(*this).dump(); }

void Preprocessing::Check() const {
  if (fit != "crop" && fit != "stretch")
    throw UsageError("--fit cannot be '{}'; give crop or stretch", fit);
  if (mean.empty() || std.empty() || std::ranges::min(std) <= 0 || divisor <= 0 ||
      !std::isfinite(divisor)) {
    throw UsageError("--std and --divisor must be positive");
  }
  if (std::ranges::max(mean) > 255 / divisor) {
    throw UsageError(
        "--mean is {}, but pixels are divided by {} first; add --divisor=1 if mean and std are on "
        "the scale of 0 to 255",
        std::ranges::max(mean), divisor);
  }
}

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
  if (preprocessing.fit != "crop" || (width == format.width && height == format.height))
    return {0, 0, width, height};
  const double scale =
      kCropShare * std::min(1.0 * width / format.width, 1.0 * height / format.height);
  const auto kept = [&](int extent) {
    return std::max(1, static_cast<int>(std::lrint(extent * scale)));
  };
  return {(width - kept(format.width)) / 2, (height - kept(format.height)) / 2, kept(format.width),
          kept(format.height)};
}

Array Normalise(const Pixels& pixels, const Port& input, const Preprocessing& preprocessing) {
  const PictureFormat format(input);
  const int channels = format.channels;
  if (pixels.width != format.width || pixels.height != format.height ||
      pixels.channels != channels || pixels.row_bytes < int64_t{pixels.width} * channels) {
    throw Error("input '{}' takes {}x{} pixels of {} channels, not {}x{} of {} in rows of {} bytes",
                input.name, format.width, format.height, channels, pixels.width, pixels.height,
                pixels.channels, pixels.row_bytes);
  }
  if (std::cmp_greater(std::max(preprocessing.mean.size(), preprocessing.std.size()), channels))
    throw UsageError("the model takes grey pictures; give one value for --mean and --std");
  const bool raw = input.op->data_type() == xir::kUint8;
  Array array(input.shape, raw ? xir::kUint8 : xir::kFloat32);
  for (int c = 0; c < channels; ++c) {
    const auto fill = [&]<class T>(const auto& convert, T) {
      std::array<T, 256> values;
      for (int level = 0; level < 256; ++level) values[level] = static_cast<T>(convert(level));
      FillChannel(pixels, preprocessing.bgr ? c : channels - 1 - c, values,
                  &array.values<T>()[format.planar ? c * format.width * format.height : c],
                  format.planar ? 1 : channels);
    };
    // In float32 and in this order, as PyTorch's usual transforms do it.
    const auto divisor = static_cast<float>(preprocessing.divisor);
    const auto mean = static_cast<float>(preprocessing.mean[c % preprocessing.mean.size()]);
    const auto deviation = static_cast<float>(preprocessing.std[c % preprocessing.std.size()]);
    if (raw) {
      fill([](int level) { return level; }, uint8_t{});
    } else {
      fill([&](int level) { return (static_cast<float>(level) / divisor - mean) / deviation; },
           float{});
    }
  }
  return array;
}

}  // namespace dpuforge
