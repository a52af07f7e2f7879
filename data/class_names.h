// The classes of a model, and their names.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "vision/task.h"

namespace dpuforge::data {

struct Classes {
  Classes() = default;
  explicit Classes(const xir::Graph& model);

  vision::Task task;
  int count = 0;                            // 0 if it is not known.
  std::multimap<std::string, int> numbers;  // Of the task's names, with accents composed.
};

// As `vision::RecordTask`, with the names from a file if one is given: a data.yaml, or text with a
// name on each line.
void RecordTask(xir::Graph& model, vision::Task given, const std::string& names_path);

// The model's class for each class of a data set, which has numbers of its own. Those decide,
// unless a name shows that the two count differently; then names do. A class that the model lacks
// is absent.
[[nodiscard]] std::map<int64_t, int> MatchClasses(const std::map<int64_t, std::string>& numbered,
                                                  const Classes& classes);

}  // namespace dpuforge::data
