#include "data/table.h"

#include <csv.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace dpuforge::data {
namespace {

void AddCell(void* text, size_t size, void* rows) {
  const std::string_view cell = size == 0 ? "" : std::string_view(static_cast<char*>(text), size);
  static_cast<std::vector<Row>*>(rows)->back().cells.emplace_back(Trim(cell));
}

void EndRow(int /*terminator*/, void* rows) { static_cast<std::vector<Row>*>(rows)->push_back({}); }

std::vector<Row> Parse(std::string_view text, char separator) {
  csv_parser parser = {};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, separator);
  std::vector<Row> rows(1);
  // Line by line, so that each row knows its own.
  for (int line = 1; !text.empty(); ++line) {
    const size_t size = std::min(text.find('\n'), text.size() - 1) + 1;
    if (rows.back().cells.empty()) rows.back().line = line;
    if (csv_parse(&parser, text.data(), size, AddCell, EndRow, &rows) != size)
      throw Error("line {}: {}", line, csv_strerror(csv_error(&parser)));
    text.remove_prefix(size);
  }
  csv_fini(&parser, AddCell, EndRow, &rows);
  for (auto& [line, cells] : rows) {
    if (separator == ' ') std::erase(cells, "");
    if (separator == ' ' && cells.size() > 1 && cells[0] == "#") {
      cells.erase(cells.begin());
      cells[0].insert(0, "# ");
    }
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
  }
  std::erase_if(rows, [](const Row& row) { return row.cells.empty(); });
  return rows;
}

}  // namespace

std::vector<Row> ReadTable(const std::string& path) {
  const std::string text = ReadText(path);
  const auto split_rows = [](const std::vector<Row>& rows) {
    return std::ranges::count_if(rows, [](const Row& row) {
      return row.cells.size() > 1 && !row.cells[0].starts_with("# ");
    });
  };
  std::vector<Row> best = Parse(text, '\t');
  for (const char separator : {';', ',', '|', ' '}) {
    std::vector<Row> rows = Parse(text, separator);
    // Titles and names hold spaces too, so those separate only where nothing else does.
    if (split_rows(rows) > split_rows(best) * (separator == ' ' ? 2 : 1)) best = std::move(rows);
  }
  return best;
}

}  // namespace dpuforge::data
