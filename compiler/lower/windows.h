// Takes a window apart into plain ones.
#pragma once

#include <vector>

#include "compiler/lower/lowering.h"

namespace dpuforge::compiler {

// What one layer does of a window, along one axis.
struct Part {
  WindowPiece piece;
  Axis axis;
  std::vector<int> first_taps;  // Of each phase, in the op's kernel.
};

// The phases of a transposed convolution share one layer, so that its input is read once and its
// rows are whole when they leave the chip.
[[nodiscard]] std::vector<Part> PartsOf(const Window& window, const WindowAxis& axis);

// What an output that sees only padding comes to.
[[nodiscard]] std::vector<int8_t> BlankPixel(const Layer& layer, const Storage& storage);

// One layer like `whole` for each image and each part of the window.
void AddWindowed(Lowering& lowering, const Layer& whole, const Window& window,
                 bool parcels = false);

}  // namespace dpuforge::compiler
