#include "cli/data/class_names.h"

#include <gflags/gflags.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/data/file_names.h"

DEFINE_string(class_names, "", "A text file with one class name on each line, from class 0 on.");

namespace dpuforge::cli {

bool IsClassifier(const Signature& signature) {
  const xir::Shape& shape = signature.outputs[0].shape;
  return signature.outputs.size() == 1 && shape.size() >= 2 && shape[0] == 1 &&
         signature.outputs[0].op->data_type() == xir::kFloat32 &&
         std::ranges::count_if(shape, [](int extent) { return extent > 1; }) == 1;
}

Classes ClassesOf(const Signature& signature) {
  Classes classes;
  if (IsClassifier(signature)) classes.count = std::ranges::max(signature.outputs[0].shape);
  if (FLAGS_class_names.empty()) return classes;
  const std::string text = ReadText(FLAGS_class_names);
  for (const std::string_view line : Split(text, "\n")) {
    if (!Trim(line).empty()) classes.names.emplace_back(Trim(line));
  }
  // NumPy's heading. A class may be called "#" too.
  while (std::ssize(classes.names) > classes.count && classes.names[0].starts_with("# "))
    classes.names.erase(classes.names.begin());
  if (std::ssize(classes.names) != classes.count) {
    throw Error("'{}' has {} names, but the model has {} classes", FLAGS_class_names,
                classes.names.size(), classes.count);
  }
  for (int i = 0; i < classes.count; ++i) classes.numbers.emplace(Composed(classes.names[i]), i);
  return classes;
}

}  // namespace dpuforge::cli
