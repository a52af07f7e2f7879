// From pixels to a model's input.
#pragma once

#include <cstdint>

#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "runtime/preprocessing.h"

namespace dpuforge {

// How an input takes a picture.
struct PictureFormat {
  // Throws Error if it takes none.
  explicit PictureFormat(const Port& input);

  int width;
  int height;
  int channels;  // 1 or 3.
  bool planar;
};

// Rows of pixels that are grey, or blue, green and red as OpenCV has them.
struct Pixels {
  const uint8_t* data;
  int width;
  int height;
  int channels;
  int64_t row_bytes;
  int bits = 8;  // Unsigned 8 or 16, or 32 for floats.
};

struct PictureWindow {
  int x;
  int y;
  int width;
  int height;
};

// The part of a picture that reaches the input, to the nearest pixel.
[[nodiscard]] PictureWindow WindowOf(int width, int height, const PictureFormat& format,
                                     const Preprocessing& preprocessing);

// Does what torchvision's antialiased bilinear Resize, CenterCrop and Normalize do. `pixels` may
// have any size, and colour where the model takes grey. Throws Error if `preprocessing` is not
// meant for their depth.
[[nodiscard]] Array PictureToInput(const Pixels& pixels, const Port& input,
                                   const Preprocessing& preprocessing);

}  // namespace dpuforge
