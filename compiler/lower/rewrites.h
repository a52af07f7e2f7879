// Turns a convolution into others that give the same bytes.
#pragma once

#include <optional>
#include <vector>

#include "compiler/lower/kernels.h"
#include "compiler/lower/lowering.h"

namespace dpuforge::compiler {

// A part of an op that is still a whole window.
struct Convolution {
  Layer whole;
  Kernels kernels;
  Window window;
};

[[nodiscard]] bool IsPointwise(const Window& window);

// A long dilation can keep the outer taps in the padding for every output.
[[nodiscard]] Convolution WithoutIdleTaps(Lowering& lowering, Convolution conv);

// A sequence may come as a column, where an instruction would make one pixel of each row.
[[nodiscard]] std::optional<Convolution> ColumnAsRow(Convolution conv, const dpu::Target& target);

// A row that is cut into lengths of its dilation is a map, with the taps one above the other. Its
// columns fall into a few runs that have the same number of rows.
[[nodiscard]] std::vector<Convolution> DilatedRowAsMaps(Lowering& lowering,
                                                        const Convolution& conv);

// Of a depthwise one, as `WithStoredPadding` has it.
[[nodiscard]] Convolution StorePadding(Lowering& lowering, Convolution conv);

// Neighbouring phases of a dilated window become groups of one wider pixel, with the same weights
// and a shorter dilation. `phases` must divide the dilation, the padding and both widths.
[[nodiscard]] Convolution PhasesAsGroups(Storage& storage, Convolution conv, int phases);

}  // namespace dpuforge::compiler
