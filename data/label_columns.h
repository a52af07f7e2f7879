// Which rows and columns of a label table hold what.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/class_names.h"
#include "data/table.h"

namespace dpuforge::data {

struct LabelRow {
  int line;
  std::string file;  // Empty in all rows or in none.
  int label;
};

struct LabelTable {
  std::vector<LabelRow> rows;  // Those of the split.
  std::vector<size_t> places;  // Of each, among the rows of all splits.
  size_t all_rows = 0;
};

// The class that has this name, if just one does.
[[nodiscard]] std::optional<int> ClassNamed(const std::string& name, const Classes& classes);

// Columns are told by their headings, or else by what they hold: `names_a_sample` says whether a
// cell could be a sample's file. Throws Error, naming the line, for a row that is not understood.
[[nodiscard]] LabelTable ReadLabelRows(
    std::vector<Row> rows, const std::string& split, const Classes& classes,
    const std::function<bool(const std::string&)>& names_a_sample);

}  // namespace dpuforge::data
