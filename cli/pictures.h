// From a picture file to a model's input.
#pragma once

#include <string>
#include <vector>

#include "op_registry/array.h"
#include "op_registry/signature.h"

namespace dpuforge::cli {

// Each value is (pixel / divisor - mean) / std, with one mean and std for all channels or for each.
struct Preprocessing {
  std::vector<double> mean = {0};
  std::vector<double> std = {1};
  double divisor = 255;
  bool bgr = false;
  std::string fit = "stretch";

  [[nodiscard]] std::string ToJson() const;
  bool operator==(const Preprocessing&) const = default;
};

// The flags that `ChoosePreprocessing` reads.
[[nodiscard]] std::vector<std::string> PreprocessingFlags();

// The flags where they are given; otherwise what is `recorded` as JSON, if anything is; otherwise
// the defaults for such a model.
[[nodiscard]] Preprocessing ChoosePreprocessing(const Signature& signature,
                                                const std::string& recorded);

// Whether the model has one output, with a score for each class.
[[nodiscard]] bool IsClassifier(const Signature& signature);

[[nodiscard]] bool IsPictureName(const std::string& path);

// Grey, alpha, 16-bit and EXIF-rotated pictures become upright 8-bit ones first.
[[nodiscard]] Array LoadPicture(const std::string& path, const Port& input,
                                const Preprocessing& preprocessing);

}  // namespace dpuforge::cli
