// How a layer is cut into tiles that fit the banks. This is the only stage that searches.
#pragma once

#include "compiler/layer.h"

namespace dpuforge::compiler {

// A tile is one band of output rows, one strip of columns and one chunk of channels.
struct Plan {
  int band_rows = 1;
  int strip_columns = 1;
  int chunk_words = 1;
  int rows_per_bank = 1;    // Of the input. It is the stride, unless a band is one row.
  bool share_rows = false;  // A band finds the rows that it shares with the last one on chip.
  // A CONV reads the same input for every chunk. It either stays on chip whole, or each band stays
  // while all weights pass by, or else it is loaded again.
  bool keep_input = false;
  bool chunks_innermost = false;
};

// One pixel of one word at a time. It fits the banks for every layer that the partitioner accepts.
[[nodiscard]] Plan NaivePlan(const Layer& layer, const dpu::Target& target);

// The plan with the fewest estimated cycles.
[[nodiscard]] Plan ChoosePlan(const Layer& layer, const dpu::Target& target);

}  // namespace dpuforge::compiler
