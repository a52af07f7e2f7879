// Text tables, as people and spreadsheets save them.
#pragma once

#include <string>
#include <vector>

namespace dpuforge::data {

struct Row {
  int line = 0;
  std::vector<std::string> cells;  // Trimmed, and without their quotes.
};

// Cells are separated by commas, semicolons, tabs, bars or spaces, whichever most lines have. Empty
// rows are left out.
[[nodiscard]] std::vector<Row> ReadTable(const std::string& path);

}  // namespace dpuforge::data
