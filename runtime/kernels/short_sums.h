// Cuts a window's runs for a kernel that adds products in 16 bits until a run ends. The weights
// alone prove that no sum overflows, whatever the input.
#pragma once

#include <span>
#include <vector>

#include "runtime/kernels/packing.h"

namespace dpuforge::kernels {

// For inputs from 0 to 127, and the block's packed `weights`.
[[nodiscard]] std::vector<Run> SplitRuns(const Block& block, std::span<const Run> runs,
                                         const std::byte* weights);

// For signed inputs, which staging raises by 128. Each run's weights follow a step that holds the
// sums to start from. Those take the 128 out again, so the sums may wrap around on the way.
struct CentredRuns {
  std::vector<Run> runs;
  std::vector<std::byte> weights;
};
[[nodiscard]] CentredRuns CentreRuns(const Block& block, std::span<const Run> runs,
                                     const std::byte* weights);

// Whether such runs are long enough to beat a kernel that widens its operands. `rows` has `depth`
// weights for each of the `channels`.
[[nodiscard]] bool CentringPays(const Format& format, const int8_t* rows, int channels,
                                int64_t depth);

}  // namespace dpuforge::kernels
