// From pixels to a model's input, in the way that was recorded when the model was calibrated.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "op_registry/array.h"
#include "op_registry/signature.h"

namespace dpuforge {

// Each value is (pixel / divisor - mean) / std, with one mean and std for all channels or for each.
struct Preprocessing {
  std::vector<double> mean = {0};
  std::vector<double> std = {1};
  double divisor = 255;
  bool bgr = false;
  std::string fit = "stretch";

  // Throws Error if the text is damaged.
  [[nodiscard]] static Preprocessing FromJson(const std::string& text);
  // From a user's JSON object with any of the members as keys. Throws Error for another key, or for
  // a value that makes no sense.
  [[nodiscard]] static Preprocessing FromSettings(const std::string& json);
  [[nodiscard]] std::string ToJson() const;
  // Throws UsageError, naming the flag, for a value that makes no sense.
  void Check() const;
  bool operator==(const Preprocessing&) const = default;
};

// How an input takes a picture.
struct PictureFormat {
  // Throws Error if it takes none.
  explicit PictureFormat(const Port& input);

  int width;
  int height;
  int channels;  // 1 or 3.
  bool planar;
};

// Rows of 8-bit pixels that are grey, or blue, green and red as OpenCV has them.
struct Pixels {
  const uint8_t* data;
  int width;
  int height;
  int channels;
  int64_t row_bytes;
};

struct PictureWindow {
  int x;
  int y;
  int width;
  int height;
};

// The part of a picture that is scaled to the input's size.
[[nodiscard]] PictureWindow WindowOf(int width, int height, const PictureFormat& format,
                                     const Preprocessing& preprocessing);

// Throws Error unless `pixels` have the input's size and channels.
[[nodiscard]] Array Normalise(const Pixels& pixels, const Port& input,
                              const Preprocessing& preprocessing);

}  // namespace dpuforge
