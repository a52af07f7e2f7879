#include "cli/table.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace dpuforge::cli {
namespace {

std::vector<Row> Parse(std::string_view text, char separator) {
  std::vector<Row> rows = {{1, {""}}};
  bool quoted = false;
  int line = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    std::vector<std::string>& cells = rows.back().cells;
    if (c == '\n') ++line;
    if (c == '"' && quoted && text.substr(i + 1, 1) == "\"") {
      cells.back() += text[++i];
    } else if (c == '"' && (quoted || Trim(cells.back()).empty())) {
      quoted = !quoted;
    } else if (c == '\n' && !quoted) {
      rows.push_back({line, {""}});
    } else if (c == separator && !quoted) {
      if (separator != ' ' || !cells.back().empty()) cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (Row& row : rows) {
    for (std::string& cell : row.cells) cell = std::string(Trim(cell));
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  }
  std::erase_if(rows, [](const Row& row) {
    return row.cells.empty() || (row.cells[0].starts_with('#') && row.cells.size() == 1);
  });
  return rows;
}

}  // namespace

std::vector<Row> ReadTable(const std::string& path) {
  const std::string text = ReadText(path);
  const auto split_rows = [](const std::vector<Row>& rows) {
    return std::ranges::count_if(rows, [](const Row& row) { return row.cells.size() > 1; });
  };
  std::vector<Row> best = Parse(text, '\t');
  for (const char separator : {';', ',', '|', ' '}) {
    std::vector<Row> rows = Parse(text, separator);
    // Titles and names hold spaces too, so those separate only where nothing else does.
    if (split_rows(rows) > split_rows(best) * (separator == ' ' ? 2 : 1)) best = std::move(rows);
  }
  return best;
}

}  // namespace dpuforge::cli
