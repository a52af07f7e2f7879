// From pixels to a model's input.
#pragma once

#include "op_registry/effort.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "vision/image.h"
#include "vision/placement.h"

namespace dpuforge::vision {

[[nodiscard]] bool TakesPictures(const Port& input);

// How an input takes a picture.
struct PictureFormat {
  // Throws Error if it takes none.
  explicit PictureFormat(const Port& input);

  [[nodiscard]] std::array<int, 2> size() const { return {width, height}; }

  int width;
  int height;
  int channels;  // 1 or 3.
  bool planar;
};

// Scales, crops or pads, and normalises. `pixels` may have any size, and colour where the model
// takes grey. Throws Error if `preprocessing` is not meant for their depth.
[[nodiscard]] Array PictureToInput(const Pixels& pixels, const Port& input,
                                   const Preprocessing& preprocessing);

struct PreparedPicture {
  Array input;
  Placement placement;
};

// The same for a session alone. Where it can, it gives the int8 tensor that the session would make
// of the floats, and so spares their passes over memory.
[[nodiscard]] PreparedPicture PreparePicture(const Pixels& pixels, const Port& input,
                                             const Preprocessing& preprocessing);

// Whether it gives that tensor, for values of so many bits.
[[nodiscard]] bool IsPreparedAsStored(const Port& input, int bits);

// Of `PreparePicture`, for a colour picture of that width and height.
[[nodiscard]] Work PictureWork(std::array<int, 2> picture, const Port& input,
                               const Preprocessing& preprocessing);

}  // namespace dpuforge::vision
