#include "cli/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "base/text.h"
#include "cli/table.h"

namespace dpuforge::cli {
namespace {

struct Columns {
  size_t file = 0;
  size_t label = 1;
  std::optional<size_t> split = std::nullopt;
};

std::optional<size_t> FindHeading(const Row& row, std::string_view names) {
  for (const std::string_view name : Split(names, " ")) {
    const auto found = std::ranges::find(row.cells, name, ToLower);
    if (found != row.cells.end()) return found - row.cells.begin();
  }
  return std::nullopt;
}

std::optional<Columns> AsHeader(const Row& row) {
  const auto file = FindHeading(row, "file filename file_name image path name");
  const auto label = FindHeading(row, "label class_id class target");
  if (!file || !label) return std::nullopt;
  return Columns{*file, *label, FindHeading(row, "split")};
}

const std::string& Cell(const Row& row, size_t column) {
  static const std::string empty;
  return column < row.cells.size() ? row.cells[column] : empty;
}

// A spreadsheet may write 7 as 7.0, and NumPy as 7.000e+00. But 1.000 could be a thousand.
int LabelIn(const Row& row, size_t column) {
  const std::string& text = Cell(row, column);
  std::string number = text;
  std::ranges::replace(number, ',', '.');
  const double value = ParseNumber<double>(number).value_or(-1);
  const bool ambiguous = number.size() > 4 && number.end()[-4] == '.' &&
                         number.find_first_of("eE") == std::string::npos;
  if (value < 0 || value > INT32_MAX || value != std::floor(value) || ambiguous) {
    throw Error(
        "line {}: '{}' is not a class number; each row is a file name and a number from 0 up, "
        "under the headings file,label",
        row.line, text);
  }
  return static_cast<int>(value);
}

std::map<std::string, int> LabelsByFile(std::span<const Row> rows, const std::string& split) {
  const auto header =
      std::ranges::find_if(rows, [](const Row& row) { return AsHeader(row).has_value(); });
  const Columns columns = header != rows.end() ? AsHeader(*header).value_or(Columns()) : Columns();
  if (header != rows.end()) rows = {header + 1, rows.end()};
  if (!split.empty() && !columns.split) throw Error("it has no column 'split'");
  std::map<std::string, int> labels;
  for (const Row& row : rows) {
    if (AsHeader(row) ||
        (!split.empty() && ToLower(Cell(row, columns.split.value_or(0))) != ToLower(split)))
      continue;
    std::string file = Cell(row, columns.file);
    std::ranges::replace(file, '\\', '/');
    if (file.starts_with("./")) file.erase(0, 2);
    if (file.empty()) throw Error("line {}: the file name is missing", row.line);
    const int label = LabelIn(row, columns.label);
    if (labels.try_emplace(file, label).first->second != label)
      throw Error("line {}: '{}' has two different labels", row.line, file);
  }
  return labels;
}

std::vector<LabelledSample> Match(const std::vector<Row>& rows, const std::string& split,
                                  const Dataset& data) {
  std::vector<LabelledSample> matched;
  if (split.empty() &&
      std::ranges::all_of(rows, [](const Row& row) { return row.cells.size() == 1; })) {
    for (const Row& row : rows) {
      if (&row != rows.data() || !FindHeading(row, "label class_id class target"))
        matched.push_back({matched.size(), LabelIn(row, 0)});
    }
    if (matched.size() != data.size())
      throw Error("it has {} labels and no file names, but there are {} samples", matched.size(),
                  data.size());
    return matched;
  }
  const std::map<std::string, int> labels = LabelsByFile(rows, split);
  std::map<std::string, size_t> claimed;
  for (size_t sample = 0; sample < data.size(); ++sample) {
    // The longest ending of the path that the table has.
    std::string name = data.name(sample);
    while (!labels.contains(name) && name.find('/') != std::string::npos)
      name.erase(0, name.find('/') + 1);
    if (!labels.contains(name)) continue;
    if (!claimed.emplace(name, sample).second) {
      throw Error("'{}' could be '{}' or '{}'; give the folder too", name, data.name(claimed[name]),
                  data.name(sample));
    }
    matched.push_back({sample, labels.at(name)});
  }
  if (matched.empty())
    throw Error("it names none of the samples, such as '{}'{}", data.name(0),
                split.empty() ? "" : ", in split '" + split + "'");
  return matched;
}

}  // namespace

std::vector<LabelledSample> MatchLabels(const std::string& path, const std::string& split,
                                        const Dataset& data) {
  const std::vector<Row> rows = ReadTable(path);
  return WithContext(path, [&] { return Match(rows, split, data); });
}

}  // namespace dpuforge::cli
