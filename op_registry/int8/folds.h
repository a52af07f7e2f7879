// A convolution on pixels that each hold the channels of several neighbours. Its kernel is shorter
// and its pixels are fuller, and it sums the same products and some zeros, so it is exact.
#pragma once

#include <optional>
#include <vector>

#include "dpu/target.h"
#include "op_registry/window.h"

namespace dpuforge {

struct AxisFold {
  int inputs = 1;   // Pixels that become one.
  int outputs = 1;  // Likewise.
  int phases = 1;   // There are as many more as it takes for the windows to repeat.
};

// Folded output `q * phases.size() + i` belongs to phase i, and reads `kernel` folded inputs from
// `q * stride - pad` on, of which at least one is not padding.
struct FoldedAxis {
  struct Tap {
    int index;  // In the op's kernel.
    int input;  // The folded pixel, for a q of 0.
    int input_slot;
    int output_slot;
  };
  struct Phase {
    int kernel;
    int pad;
    std::vector<Tap> taps;
  };

  AxisFold fold;
  int stride;
  int input;  // The folded pixels up to the last one that is read. That one may be partly padding.
  std::vector<Phase> phases;

  [[nodiscard]] int largest_kernel() const;
};

// Nothing if the result is beyond the limits of a CONV.
[[nodiscard]] std::optional<FoldedAxis> FoldAxis(const Window& window, const WindowAxis& axis,
                                                 AxisFold fold);

// The values of `AxisFold::inputs` that are worth a try, from 1 up.
[[nodiscard]] std::vector<int> InputFolds(const WindowAxis& axis);

// Whether the weights of one output channel fit a bank, and a pixel an instruction.
[[nodiscard]] bool KernelFits(int64_t taps, int64_t channels, const dpu::Target& target);

}  // namespace dpuforge
