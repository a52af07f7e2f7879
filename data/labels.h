// The true classes of samples.
#pragma once

#include <string>
#include <vector>

#include "data/class_names.h"
#include "data/dataset.h"

namespace dpuforge::data {

struct LabelledSample {
  size_t sample;
  int label;
};

// From a table or an array. Rows that name no files label the samples in their order. With a
// `split`, only the rows that have it under the heading `split` count.
//
// Throws Error, naming the line, for a row that is not understood or whose file is missing.
[[nodiscard]] std::vector<LabelledSample> MatchLabels(const std::string& path,
                                                      const std::string& split, const Dataset& data,
                                                      const Classes& classes);

// From the subfolders that the samples lie in, or none if those are not the model's classes. Throws
// Error if they could be numbered in two ways.
[[nodiscard]] std::vector<LabelledSample> LabelsFromFolders(const Dataset& data,
                                                            const Classes& classes);

}  // namespace dpuforge::data
