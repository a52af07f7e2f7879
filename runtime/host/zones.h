// Cuts a convolution's outputs into rectangles whose windows see padding at the same taps, so that
// a kernel can skip those. On a map of 7x7, they are a sixth of a 3x3 convolution's.
#pragma once

#include <span>
#include <vector>

#include "op_registry/window.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

// Outputs of a phase, along one axis.
struct Stretch {
  int first;
  int end;
  std::vector<bool> sees;  // For each tap of the phase, whether any of them has input there.

  [[nodiscard]] int size() const { return end - first; }
};

struct Zone {
  Stretch rows;
  Stretch columns;
};

// All the outputs, with all the taps.
[[nodiscard]] Zone WholeZone(const Phase& rows, const Phase& columns);

// Only the whole zone if little would be skipped. At most `band_rows` are computed at once.
[[nodiscard]] std::vector<Zone> ZonesOf(const Window& window, const Phase& rows,
                                        const Phase& columns, int band_rows);

// The parts of `runs`, which skip nothing yet, that hold the `used` steps.
[[nodiscard]] std::vector<kernels::Run> KeepSteps(std::span<const kernels::Run> runs,
                                                  const std::vector<bool>& used, int step_bytes);

}  // namespace dpuforge::runtime
