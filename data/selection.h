// The samples that a user selects for calibration or for a test, with their labels.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/interrupt.h"
#include "data/annotations.h"
#include "data/dataset.h"
#include "data/labels.h"

namespace dpuforge::data {

// As the flags of the same names.
struct Choice {
  std::string data;
  std::string labels = {};
  std::string split = {};
  size_t subset_len = 0;

  // The data.yaml that `data` is, or that it holds if the model is a detector or gives maps.
  [[nodiscard]] std::string YamlFor(const vision::Task& task) const;
};

class Selection {
 public:
  // A test finds labels by itself: in class folders, and beside a folder `images`. Calibration
  // takes the split `train` of a data.yaml, and a test the split `val`.
  enum class Purpose : uint8_t { kCalibration, kTest };

  // The model must outlive it.
  Selection(const Choice& choice, Purpose purpose, const xir::Graph& model,
            const vision::Preprocessing& preprocessing);

  [[nodiscard]] size_t size() const { return samples_.size(); }
  [[nodiscard]] const Dataset& files() const { return files_; }
  [[nodiscard]] const Annotations& annotations() const { return annotations_; }
  // Whether every sample has what the model's task is judged by.
  [[nodiscard]] bool labelled() const { return labelled_; }

  // Holds all pictures to the depth of the first, and returns the preprocessing that says so.
  const vision::Preprocessing& FixDepth() { return files_.FixDepth(samples_[0].sample); }

  // Loads each sample, and names it in an error.
  using Visit = std::function<void(const Dataset::Sample&, const LabelledSample&)>;
  void ForEach(const ProgressReport& progress, Dataset::Form form, const Visit& visit) const;

 private:
  Classes classes_;
  Annotations annotations_;
  Dataset files_;
  std::vector<LabelledSample> samples_;
  bool labelled_ = false;
};

// Gives a model that has a task but no class names those of the data.yaml, if they fit.
void AdoptClassNames(xir::Graph& model, const Choice& choice);

}  // namespace dpuforge::data
