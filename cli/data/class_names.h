// The classes of a classifier.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "op_registry/model/signature.h"

namespace dpuforge::cli {

// Whether the model has one output, with a score for each class.
[[nodiscard]] bool IsClassifier(const Signature& signature);

struct Classes {
  int count = 0;                            // 0 unless the model is a classifier.
  std::vector<std::string> names;           // From --class_names, or none.
  std::multimap<std::string, int> numbers;  // Of those names, with accents composed.
};

// Throws Error unless that file has a name for each class.
[[nodiscard]] Classes ClassesOf(const Signature& signature);

}  // namespace dpuforge::cli
