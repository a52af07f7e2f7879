#include "data/label_columns.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "data/decode.h"
#include "data/file_names.h"

namespace dpuforge::data {
namespace {

using NamesASample = std::function<bool(const std::string&)>;
using Columns = std::vector<size_t>;

// Without case or punctuation, and the likeliest first.
constexpr std::string_view kFileHeadings =
    "file filename image path name filepath imagepath imagename imagefile imgpath imgname fname "
    "files filenames images img imageid imgid idcode id";
constexpr std::string_view kLabelHeadings =
    "label classid class target labels labelid classindex classidx categoryid category targets "
    "classes classname labelname";

const std::string& Cell(const Row& row, size_t column) {
  static const std::string empty;
  return column < row.cells.size() ? row.cells[column] : empty;
}

Columns Headed(const Row& row, std::string_view headings) {
  std::vector<std::string> plain;
  for (const std::string& cell : row.cells) {
    std::erase_if(plain.emplace_back(ToLower(cell)),
                  [](unsigned char c) { return c < 128 && std::isalnum(c) == 0; });
  }
  Columns columns;
  for (const std::string_view heading : Split(headings, " ")) {
    const auto found = std::ranges::find(plain, heading);
    if (found != plain.end()) columns.push_back(found - plain.begin());
  }
  return columns;
}

bool IsHeader(const Row& row) {
  return !Headed(row, kFileHeadings).empty() && !Headed(row, kLabelHeadings).empty();
}

// A spreadsheet may write 7 as 7.0 or 7,0, NumPy as 7.000e+00, and pandas 1 as True.
std::optional<double> NumberIn(std::string_view cell) {
  std::string text = ToLower(cell);
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  std::ranges::replace(text, ',', '.');
  const std::optional<double> number = ParseNumber<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

bool CountsFrom(std::span<const Row> rows, size_t column, int first) {
  return std::ranges::all_of(
      rows, [&](const Row& row) { return Cell(row, column) == std::to_string(first++); });
}

// pandas numbers the rows under an empty heading, and the columns too if they have no names.
void DropPandasNumbers(std::vector<Row>& rows) {
  if (rows.size() < 2 || !rows[0].cells[0].empty() || !CountsFrom(std::span(rows).subspan(1), 0, 0))
    return;
  for (Row& row : rows) row.cells.erase(row.cells.begin());
  if (rows[0].cells[0] == "0") rows.erase(rows.begin());
}

// Removes titles, comments and headings, and returns the headings, which may be none.
Row TakeHeader(std::vector<Row>& rows, const Classes& classes, const NamesASample& names_a_sample) {
  const auto is_comment = [&](const Row& row) {
    return Cell(row, 0).starts_with('#') && !names_a_sample(Cell(row, 0));
  };
  const auto is_data = [&](const Row& row) {
    if (is_comment(row) || std::ranges::count(Headed(row, kFileHeadings), 0) > 0) return false;
    const auto is_value = [&](const std::string& cell) {
      return NumberIn(cell) || IsPictureName(cell) ||
             (row.cells.size() <= 2 && names_a_sample(cell));
    };
    const auto is_class = [&](const std::string& cell) {
      return ClassNamed(cell, classes).has_value();
    };
    // The headings of one-hot columns are several classes.
    return std::ranges::any_of(row.cells, is_value) ||
           std::ranges::count_if(row.cells, is_class) == 1;
  };
  auto body = std::ranges::find_if(rows, IsHeader);
  if (body != rows.end()) {
    body = std::find_if_not(body, rows.end(), IsHeader);
  } else {
    body = std::ranges::find_if(rows, is_data);
  }
  Row header = body == rows.begin() ? Row() : body[-1];
  rows.erase(rows.begin(), body);
  std::erase_if(rows, [&](const Row& row) {
    return is_comment(row) || row.cells == header.cells || IsHeader(row);
  });
  // A title is no heading.
  if (!rows.empty() && header.cells.size() < rows[0].cells.size() && !IsHeader(header)) return {};
  return header;
}

int WholeLabel(const Row& row, const std::string& text, const Classes& classes) {
  const double value = NumberIn(text).value_or(-1);
  // 1.000 could be a thousand.
  const bool ambiguous = text.size() > 4 && text.find_first_of(".,") == text.size() - 4 &&
                         text.find_first_of("eE") == std::string::npos;
  const std::optional<int> named = ClassNamed(text, classes);
  if (named && value >= 0 && value < classes.count && value != *named) {
    throw Error("line {}: '{}' could be that class number, or the name of class {}", row.line, text,
                *named);
  }
  if (named) return *named;
  if (value < 0 || value > INT32_MAX || value != std::floor(value) || ambiguous) {
    throw Error(
        "line {}: '{}' is not a class number; each row is a file name and a number from 0 up, or a "
        "name from --class_names, under the headings file,label",
        row.line, text);
  }
  return static_cast<int>(value);
}

int HotPlace(const Row& row, const std::vector<std::string_view>& cells, const Classes& classes) {
  if (classes.count != 0 && std::ssize(cells) != classes.count) {
    throw Error("line {}: it is a one-hot row of {} classes, but the model has {}", row.line,
                cells.size(), classes.count);
  }
  if (std::ranges::count(cells, 1.0, NumberIn) != 1 ||
      std::ranges::count(cells, 0.0, NumberIn) != std::ssize(cells) - 1)
    throw Error("line {}: a one-hot row has one 1, and otherwise 0", row.line);
  return static_cast<int>(std::ranges::find(cells, 1.0, NumberIn) - cells.begin());
}

class Reading {
 public:
  Reading(std::vector<Row> rows, const Classes& classes, const NamesASample& names_a_sample)
      : rows_(std::move(rows)), classes_(classes) {
    DropPandasNumbers(rows_);
    header_ = TakeHeader(rows_, classes, names_a_sample);
    if (rows_.empty()) throw Error("it has no rows with a class number or one of --class_names");
    for (size_t column = 0; column < std::max(header_.cells.size(), rows_[0].cells.size());
         ++column) {
      if (Any(column, [](const std::string& cell) { return !cell.empty(); }) ||
          !Cell(header_, column).empty())
        free_.push_back(column);
    }
    if (const Columns split = Headed(header_, "split"); !split.empty()) split_ = Take(split[0]);
    if (Columns named = Headed(header_, kLabelHeadings); !named.empty()) {
      std::ranges::stable_partition(named, [&](size_t column) { return Any(column, IsNumber); });
      labels_ = {Take(named[0])};
    }
    FindFile(names_a_sample);
    if (labels_.empty()) FindLabels();
  }

  [[nodiscard]] LabelTable Select(const std::string& split) const {
    if (!split.empty() && !split_) throw Error("it has no column 'split'");
    LabelTable table = {{}, {}, rows_.size()};
    for (size_t i = 0; i < rows_.size(); ++i) {
      const Row& row = rows_[i];
      if (!split.empty() && ToLower(Cell(row, split_.value_or(0))) != ToLower(split)) continue;
      if (file_ && Cell(row, *file_).empty())
        throw Error("line {}: the file name is missing", row.line);
      table.rows.push_back({row.line, file_ ? Cell(row, *file_) : "", LabelIn(row)});
      table.places.push_back(i);
    }
    if (table.rows.empty()) throw Error("it has no rows in split '{}'", split);
    return table;
  }

 private:
  static bool IsNumber(const std::string& cell) { return NumberIn(cell).has_value(); }

  [[nodiscard]] bool Any(size_t column, const NamesASample& holds) const {
    return std::ranges::any_of(rows_, [&](const Row& row) { return holds(Cell(row, column)); });
  }

  size_t Take(size_t column) {
    std::erase(free_, column);
    return column;
  }

  // Whether these columns hold shares, as one-hot rows do. A stray row is reported later.
  [[nodiscard]] bool AreShares(const Columns& columns) const {
    int64_t whole = 0;
    for (const Row& row : rows_) {
      double sum = 0;
      for (const size_t column : columns) {
        const double value = NumberIn(Cell(row, column)).value_or(-1);
        if (value > 1) return false;
        sum += value < 0 ? INFINITY : value;
      }
      const bool one_for_each_class = std::isfinite(sum) && std::ssize(columns) == classes_.count;
      if (one_for_each_class || std::abs(sum - 1) < 0.01) ++whole;
    }
    return columns.size() > 1 && 2 * whole > std::ssize(rows_);
  }

  void FindFile(const NamesASample& names_a_sample) {
    const Columns named = Headed(header_, kFileHeadings);
    if (named.empty() && (free_.size() <= (labels_.empty() ? 1 : 0) || AreShares(free_))) return;
    // A number could name 7.png by chance, so it counts only under such a heading, or first.
    const auto names_in_words = [&](const std::string& cell) {
      return !IsNumber(cell) && names_a_sample(cell);
    };
    Columns likely = named;
    likely.insert(likely.end(), free_.begin(), free_.end());
    const auto worded =
        std::ranges::find_if(likely, [&](size_t column) { return Any(column, names_in_words); });
    const auto numbered =
        std::ranges::find_if(named, [&](size_t column) { return Any(column, names_a_sample); });
    if (worded != likely.end()) {
      file_ = Take(*worded);
    } else {
      file_ = Take(numbered != named.end() ? *numbered : likely[0]);
    }
    for (const size_t column : named) Take(column);
  }

  // One-hot columns that are headed by the class numbers, as label_10 and label_2, go by those.
  void OrderByHeadings() {
    const auto number = [&](size_t column) {
      const std::string_view heading = Cell(header_, column);
      return ParseNumber<size_t>(heading.substr(heading.find_last_not_of("0123456789") + 1));
    };
    Columns ordered = labels_;
    std::ranges::sort(ordered, {}, number);
    for (size_t place = 0; place < ordered.size(); ++place) {
      if (number(ordered[place]) != place) return;
    }
    labels_ = ordered;
  }

  void FindLabels() {
    if (free_.empty()) throw Error("it has no labels; give the columns file and label");
    Columns numbers = free_;
    std::erase_if(numbers, [&](size_t column) { return !Any(column, IsNumber); });
    if (AreShares(numbers)) {
      labels_ = numbers;
      OrderByHeadings();
    } else if (header_.cells.empty()) {
      const auto after = std::ranges::upper_bound(free_, file_.value_or(0));
      labels_ = {after != free_.end() ? *after : free_.back()};
    } else if (free_.size() == 1) {
      labels_ = free_;
    } else {
      throw Error("line {}: several columns could hold the labels; head the right one 'label'",
                  header_.line);
    }
  }

  [[nodiscard]] int LabelIn(const Row& row) const {
    if (labels_.size() == 1) {
      const std::string& text = Cell(row, labels_[0]);
      if (!file_ && !split_ && row.cells.size() > labels_[0] + 1)
        throw Error("line {}: it has more cells than the first row", row.line);
      const std::vector<std::string_view> list = Split(text, "[], ");
      return text.starts_with('[') && list.size() > 1 ? HotPlace(row, list, classes_)
                                                      : WholeLabel(row, text, classes_);
    }
    std::vector<std::string_view> cells;
    for (const size_t column : labels_) cells.emplace_back(Cell(row, column));
    const int place = HotPlace(row, cells, classes_);
    return ClassNamed(Cell(header_, labels_[place]), classes_).value_or(place);
  }

  std::vector<Row> rows_;
  const Classes& classes_;
  Row header_;
  Columns free_;  // Those without a meaning so far.
  std::optional<size_t> file_;
  std::optional<size_t> split_;
  Columns labels_;  // Several are one-hot.
};

}  // namespace

std::optional<int> ClassNamed(const std::string& name, const Classes& classes) {
  const auto [first, last] = classes.numbers.equal_range(Composed(name));
  return first != last && std::next(first) == last ? std::optional(first->second) : std::nullopt;
}

LabelTable ReadLabelRows(std::vector<Row> rows, const std::string& split, const Classes& classes,
                         const NamesASample& names_a_sample) {
  return Reading(std::move(rows), classes, names_a_sample).Select(split);
}

}  // namespace dpuforge::data
