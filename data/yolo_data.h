// Data sets in Ultralytics' layout: a data.yaml, and labels in a folder beside `images`.
#pragma once

#include "data/annotations.h"
#include "data/class_names.h"

namespace dpuforge::data {

[[nodiscard]] bool IsYamlName(const std::string& path);

// These throw Error, naming the file.
[[nodiscard]] std::vector<std::string> NamesInYaml(const std::string& path);
// The first of `splits` that the file has.
[[nodiscard]] Annotations ReadYaml(const std::string& path, const std::vector<std::string>& splits,
                                   const Classes& classes);

// Pictures whose labels lie in `folder` under the same names: text files, or maps for the task
// "semantic". Without a folder, it is the one that the layout gives, if that is there.
[[nodiscard]] Annotations WithLabelFolder(const std::string& pictures, const std::string& folder,
                                          const Classes& classes);

}  // namespace dpuforge::data
