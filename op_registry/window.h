// The geometry of convolutions and pools over NHWC maps, read once from an op's attributes.
#pragma once

#include <vector>

#include "op_registry/op_def.h"
#include "xir/graph.h"

namespace dpuforge {

struct WindowAxis {
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  int pad_before = 0;
  int pad_after = 0;  // Enough for `output`, whatever the op's `pad_mode`.
  int input = 1;
  int output = 1;

  [[nodiscard]] int span() const { return (kernel - 1) * dilation + 1; }
};

// Outputs that apply the same taps. An ordinary window has one phase, and a transposed one has one
// for each remainder of the stride. Output number q of a phase lies at
// `first_output + q * output_step`, and reads the inputs `q * input_step + tap.offset`.
struct Phase {
  struct Tap {
    int index;  // In the kernel.
    int offset;
  };
  int first_output;
  int output_step;
  int count;
  int input_step;
  std::vector<Tap> taps;
};

struct Window {
  WindowAxis h;
  WindowAxis w;
  bool transposed = false;

  [[nodiscard]] int taps() const { return h.kernel * w.kernel; }
  [[nodiscard]] std::vector<Phase> Phases(const WindowAxis& axis) const;
  // `kernel`, `stride`, `dilation`, `pad` and `pad_mode`, in XIR's order: width first.
  [[nodiscard]] xir::Attrs ToAttrs() const;
};

// Throws Error if the attributes are impossible or leave no output.
[[nodiscard]] Window ReadWindow(const xir::Op& op);

// Weights are [out][kh][kw][in / groups]; depthwise ones are [multiplier][kh][kw][in]. Those of a
// transposed convolution are stored already flipped.
struct ConvShape {
  Window window;
  int batch;
  int in_channels;
  int out_channels;
  int groups;
  bool depthwise;

  [[nodiscard]] int group_inputs() const { return in_channels / groups; }
  [[nodiscard]] int group_outputs() const { return out_channels / groups; }
};

// A custom operator has none, whatever its name.
[[nodiscard]] WindowKind WindowKindOf(const xir::Op& op);

// Of any of the four kinds, float or fixed-point.
[[nodiscard]] bool IsConvolution(const xir::Op& op);
[[nodiscard]] ConvShape ReadConvShape(const xir::Op& op);

}  // namespace dpuforge
