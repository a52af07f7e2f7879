// The true classes of samples.
#pragma once

#include <string>
#include <vector>

#include "cli/dataset.h"

namespace dpuforge::cli {

struct LabelledSample {
  size_t sample;
  int label;
};

// The table has a file name and a class number on each row: under the headings `file` and `label`,
// or else in its first two columns. One with only numbers labels the samples in their order. With a
// `split`, only the rows that have it under the heading `split` count.
//
// Throws Error, naming the line, for a row that is not understood; and if no sample has a label.
[[nodiscard]] std::vector<LabelledSample> MatchLabels(const std::string& path,
                                                      const std::string& split,
                                                      const Dataset& data);

}  // namespace dpuforge::cli
