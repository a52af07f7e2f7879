// The samples that --data, --labels, --split and --subset_len select.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/data/dataset.h"
#include "cli/data/labels.h"

namespace dpuforge::cli {

// Those flags, and the ones for pictures.
[[nodiscard]] std::vector<std::string> SelectionFlags();

// Whether --data is given. Throws UsageError if it is not, but --labels is.
[[nodiscard]] bool HasData();
void RequireData();

class Selection {
 public:
  [[nodiscard]] static Selection ForCalibration(const Signature& signature);
  // Prepares pictures as the calibration `recorded`, and throws UsageError if flags say otherwise.
  // Without --labels, subfolders that are the model's classes label the samples.
  [[nodiscard]] static Selection ForTest(const Signature& signature, const std::string& recorded);

  [[nodiscard]] size_t size() const { return samples_.size(); }
  // Whether the model is a classifier and every sample has its true class.
  [[nodiscard]] bool labelled() const { return labelled_; }
  // As JSON, or empty if there are neither pictures nor flags for them.
  [[nodiscard]] const std::string& preprocessing_to_record() const { return to_record_; }

  // Shows progress, and names the sample in an error. `label` is -1 if there is none.
  void ForEach(const std::string& activity,
               const std::function<void(std::span<const ArrayView>, int label)>& visit) const;

 private:
  Selection(const Signature& signature, const Preprocessing& preprocessing, bool by_folders);

  Dataset data_;
  std::vector<LabelledSample> samples_;
  bool labelled_ = false;
  std::string to_record_;
};

}  // namespace dpuforge::cli
