#include "cli/dpuforge/data_flags.h"

#include "cli/common/model_flags.h"

DEFINE_string(data, "",
              "A folder of pictures or .npy files, one such file, a data.yaml or a COCO file. For "
              "several inputs, one each, with commas between.");
DEFINE_string(
    labels, "",
    "A table with the columns file and label, of which only the samples that it names are "
    "used; or a COCO file, or a folder of label files.");
DEFINE_string(split, "",
              "Use only this part of a data.yaml, or the rows of --labels that have it in their "
              "column 'split'.");
DEFINE_uint32(subset_len, 0, "Use only this many samples, evenly spread; 0 means all.");

namespace dpuforge::cli {

std::vector<std::string> SelectionFlags() {
  std::vector<std::string> flags = PreprocessingFlags();
  flags.insert(flags.begin(), {"data", "labels", "split", "subset_len"});
  return flags;
}

bool HasData() {
  if (!FLAGS_labels.empty()) RequireData();
  return !FLAGS_data.empty();
}

void RequireData() {
  if (FLAGS_data.empty())
    throw UsageError("--data is missing; give a folder of pictures or .npy files, or a data.yaml");
}

data::Choice ChoiceFromFlags() { return {FLAGS_data, FLAGS_labels, FLAGS_split, FLAGS_subset_len}; }

}  // namespace dpuforge::cli
