// Where a picture lies in a model's input, and the way back.
#pragma once

#include <array>

#include "vision/preprocessing.h"

namespace dpuforge::vision {

// One axis of a picture is scaled from `source` pixels to `scaled`, and starts at `offset` in an
// input of `input` pixels. A crop has a negative offset.
struct AxisFit {
  int source;
  double scaled;
  double offset;
  int input;

  [[nodiscard]] double step() const { return source / scaled; }
  [[nodiscard]] double ToPicture(double place) const { return (place - offset) * step(); }
  [[nodiscard]] double ToInput(double place) const { return place / step() + offset; }
  // The pixels of the input that show the picture. The others are padding.
  [[nodiscard]] int first() const;
  [[nodiscard]] int count() const;
};

struct Placement {
  // Throws Error if the picture has no pixels.
  Placement(std::array<int, 2> picture, std::array<int, 2> input,
            const Preprocessing& preprocessing);
  // Of an input that was given as it is. Sizes are a width and a height.
  explicit Placement(std::array<int, 2> input) : Placement(input, input, Preprocessing()) {}

  AxisFit x;
  AxisFit y;
};

}  // namespace dpuforge::vision
