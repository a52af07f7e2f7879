// The ways of taking a window apart, which both say whether a DPU can run it and lower it.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "op_registry/int8/int8_def.h"
#include "op_registry/window.h"

namespace dpuforge {

// The instructions know neither dilation nor transposition. Along one axis, either is a few plain
// windows, each over evenly spaced inputs and outputs.
struct WindowPiece {
  int first_input;
  int input_step;
  int first_output;
  int output_step;
  int first_tap;  // In the op's kernel.
  int tap_step;
  WindowAxis axis;  // Its kernel is 0 if these outputs see only padding.
};
[[nodiscard]] std::vector<WindowPiece> PiecesOf(const Window& window, const WindowAxis& axis);

// The longest kernel among the pieces, or nothing if a CONV can take the axis only when it is
// folded.
[[nodiscard]] std::optional<int> PlainKernel(const Window& window, const WindowAxis& axis);

// Whether that is so of either axis.
[[nodiscard]] bool NeedsFold(const Window& window);

// The instructions have only a small field for the padding before a map. For a depthwise layer that
// has more, the compiler stores it as zeros, which this window counts among its inputs.
[[nodiscard]] Window WithStoredPadding(Window window);

// Whether it slides along a single row with a long dilation. That row is best read as a map, in
// which the taps lie one above the other.
[[nodiscard]] bool IsDilatedRow(const Window& window);

// The most outputs of one input, along one axis, that the compiler interleaves on chip.
inline constexpr int kMaxPhases = 8;

// A bilinear enlargement by a power of two, along one axis. Output `q * factor + i` is the sum of
// inputs `q + offset` and the next, times the weights of phase i, over 2^shift.
struct BilinearTaps {
  struct Phase {
    int offset;
    std::array<int, 2> weights;
  };
  std::vector<Phase> phases;
  int shift;
};
[[nodiscard]] BilinearTaps BilinearTapsOf(const xir::Op& op, int axis);

// A dense layer with more inputs than a pixel can have reads them as a small map under one kernel.
// Returns that map's [height, width, channels], or nothing if none is needed or none fits.
[[nodiscard]] std::optional<xir::Shape> FoldedInput(const ConvShape& conv,
                                                    const dpu::Target& target);

// Nothing if the window is within the limits of the CONV engine and the on-chip banks, over all its
// input channels; and the same for the ALU.
[[nodiscard]] Reason WhyNotOnConv(const ConvShape& conv, const dpu::Target& target);
[[nodiscard]] Reason WhyNotOnAlu(const Window& window, bool has_weights, const dpu::Target& target);

}  // namespace dpuforge
