#include "data/labels.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/text.h"
#include "data/file_names.h"
#include "data/label_columns.h"
#include "data/note.h"
#include "data/npy.h"

namespace dpuforge::data {
namespace {

namespace fs = std::filesystem;

std::string TidyPath(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return Composed(fs::path(path).lexically_normal().string());
}

std::string WithoutExtension(const std::string& path) {
  return path.ends_with(']') ? path : fs::path(path).replace_extension().string();
}

std::string LastPart(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// "a/b/c", "b/c" and "c".
std::vector<std::string> Endings(const std::string& path) {
  std::vector<std::string> endings = {path};
  for (size_t at = path.find('/'); at != std::string::npos; at = path.find('/', at + 1))
    endings.push_back(path.substr(at + 1));
  return endings;
}

// Finds the row for a sample's path, in one spelling of the names.
class RowIndex {
 public:
  void Add(const std::string& name, const LabelRow& row) {
    const std::vector<std::string> endings = Endings(name);
    for (size_t extra = 0; extra < endings.size(); ++extra)
      rows_[endings[extra]].emplace(extra, &row);
  }

  [[nodiscard]] bool HasEnding(const std::string& path, size_t names) const {
    const std::vector<std::string> endings = Endings(path);
    return names <= endings.size() && rows_.contains(endings[endings.size() - names]);
  }

  // The row that shares the longest ending with `path`. It may have other folders before that, as
  // on another machine, but not in place of the last `depth` names.
  [[nodiscard]] const LabelRow* Find(const std::string& path, size_t depth) const {
    const std::vector<std::string> endings = Endings(path);
    for (size_t i = 0; i < endings.size(); ++i) {
      const auto found = rows_.find(endings[i]);
      if (found == rows_.end()) continue;
      const auto& [extra, row] = *found->second.begin();
      if (extra > 0 && endings.size() - i < depth) continue;
      if (found->second.count(extra) == 1) return row;
      throw Error("'{}' could be '{}' or '{}'; keep only the rows of this data", path, row->file,
                  std::next(found->second.begin())->second->file);
    }
    return nullptr;
  }

 private:
  // For each ending, the rows by the number of folders that they have before it.
  std::map<std::string, std::multimap<size_t, const LabelRow*>> rows_;
};

std::vector<LabelledSample> MatchByName(const std::vector<LabelRow>& all, const Dataset& data) {
  std::map<std::string, const LabelRow*> rows;
  RowIndex exact;
  RowIndex folded;
  for (const LabelRow& row : all) {
    const auto [entry, is_new] = rows.try_emplace(TidyPath(row.file), &row);
    if (entry->second->label != row.label)
      throw Error("line {}: '{}' has two different labels", row.line, row.file);
    if (is_new) exact.Add(entry->first, row);
  }
  // If rows name the data's own folder, as val/a.png does, then train/b.png is another file.
  const auto depth = [&](size_t sample) { return Endings(data.relative_path(sample)).size(); };
  bool names_folder = false;
  for (size_t sample = 0; sample < data.size() && !names_folder; ++sample)
    names_folder = exact.HasEnding(TidyPath(data.name(sample)), depth(sample) + 1);
  std::vector<const LabelRow*> found(data.size());
  std::map<const LabelRow*, size_t> claimed;
  const auto search = [&](const RowIndex& index, const auto& spell) {
    for (size_t sample = 0; sample < data.size(); ++sample) {
      if (found[sample] != nullptr) continue;
      const std::string path = spell(TidyPath(data.name(sample)));
      found[sample] = index.Find(path, depth(sample) + (names_folder ? 1 : 0));
      if (found[sample] == nullptr || claimed.emplace(found[sample], sample).second) continue;
      throw Error("line {}: '{}' could be '{}' or '{}'; give its folder and extension too",
                  found[sample]->line, found[sample]->file, data.name(claimed[found[sample]]),
                  data.name(sample));
    }
  };
  search(exact, std::identity());
  for (const auto& [name, row] : rows) {
    if (!claimed.contains(row)) folded.Add(Folded(name), *row);
  }
  search(folded, Folded);
  search(folded, [](const std::string& path) { return Folded(WithoutExtension(path)); });

  if (claimed.empty()) {
    throw Error("it names none of the samples, such as '{}'; the files of all {} rows are missing",
                data.name(0), rows.size());
  }
  std::erase_if(rows, [&](const auto& entry) { return claimed.contains(entry.second); });
  if (!rows.empty()) {
    const LabelRow& row = *rows.begin()->second;
    throw Error(
        "the files of {} of its {} rows are missing from the data, such as '{}' on line {}; add "
        "them, remove those rows, or choose rows with --split",
        rows.size(), rows.size() + claimed.size(), row.file, row.line);
  }
  std::vector<LabelledSample> matched;
  for (size_t sample = 0; sample < data.size(); ++sample) {
    if (found[sample] != nullptr) matched.push_back({sample, found[sample]->label});
  }
  return matched;
}

// Whether the rows only count the samples of one array, from 0 or from 1.
bool CountsRows(const LabelTable& table, const Dataset& data) {
  const auto counts_from = [&](size_t first) {
    for (size_t i = 0; i < table.rows.size(); ++i) {
      if (table.rows[i].file != std::to_string(first + table.places[i])) return false;
    }
    return true;
  };
  return data.size() > 1 && data.path(0) == data.path(data.size() - 1) &&
         (counts_from(0) || counts_from(1));
}

// Each element of a vector, or each one-hot row of a matrix, as a row of a table.
std::vector<Row> ReadArray(const std::string& path) {
  std::vector<std::string> names = ArraysIn(path);
  if (names.size() > 1) {
    std::erase_if(names, [](const std::string& name) {
      return std::ranges::count(Split("labels label y targets", " "), name) == 0;
    });
  }
  if (names.size() != 1) throw Error("'{}' has several arrays; name the right one 'labels'", path);
  const NpyFile file(path, names[0]);
  const xir::Shape& shape = file.shape();
  if (shape.empty() || shape.size() > 2)
    throw Error("'{}' has shape {}; give a number for each sample", path, ListText(shape));
  std::vector<Row> rows;
  for (int i = 0; i < shape[0]; ++i) {
    const Array values = file.Read(i, {shape.size() == 2 ? shape[1] : 1}, xir::kInt32);
    rows.push_back({i + 1, {}});
    for (const int value : values.values<int32_t>())
      rows.back().cells.push_back(std::to_string(value));
  }
  return rows;
}

std::vector<LabelledSample> Match(std::vector<Row> rows, const std::string& split,
                                  const Dataset& data, const Classes& classes) {
  std::set<std::string> names;
  for (size_t sample = 0; sample < data.size(); ++sample) {
    const std::string name = Folded(LastPart(TidyPath(data.name(sample))));
    names.insert({name, WithoutExtension(name)});
  }
  const LabelTable table = ReadLabelRows(
      std::move(rows), split, classes,
      [&](const std::string& cell) { return names.contains(Folded(LastPart(TidyPath(cell)))); });
  if (!table.rows[0].file.empty() && !CountsRows(table, data)) return MatchByName(table.rows, data);
  if (table.all_rows != data.size()) {
    throw Error("it has {} labels and no file names, but there are {} samples", table.all_rows,
                data.size());
  }
  std::vector<LabelledSample> matched;
  matched.reserve(table.rows.size());
  for (size_t i = 0; i < table.rows.size(); ++i)
    matched.push_back({table.places[i], table.rows[i].label});
  return matched;
}

// Gives each folder its class, and returns whether they are classes.
bool NumberFolders(std::map<std::string, int>& folders, const Classes& classes) {
  const auto is_named = [&](const auto& folder) {
    return ClassNamed(folder.first, classes).has_value();
  };
  if (std::ranges::any_of(folders, is_named)) {
    for (auto& [name, label] : folders) {
      label = ClassNamed(name, classes).value_or(-1);
      if (label < 0)
        throw Error(
            "the folder '{}' is not one of the class names; correct it, or give --class_names",
            name);
    }
    return true;
  }
  const auto number = [](const auto& folder) {
    return ParseNumber<int>(folder.first).value_or(-1);
  };
  const bool numbered =
      std::ranges::all_of(folders, [&](const auto& folder) { return number(folder) >= 0; });
  if (std::ssize(folders) == classes.count) {
    if (numbered && !std::ranges::is_sorted(folders, {}, number)) {
      throw Error(
          "the class folders could count by their numbers, or by their letters as in torchvision's "
          "ImageFolder, where 10 comes before 2; list them in the model's order in --class_names");
    }
    for (int next = 0; auto& [name, label] : folders) label = next++;
    return true;
  }
  for (auto& folder : folders) folder.second = number(folder);
  if (folders.size() == 1) return false;
  if (numbered && std::ranges::all_of(
                      folders, [&](const auto& folder) { return folder.second < classes.count; }))
    return true;
  Note("the {} subfolders are not the model's {} classes; top-1 needs --class_names or --labels",
       folders.size(), classes.count);
  return false;
}

}  // namespace

std::vector<LabelledSample> MatchLabels(const std::string& path, const std::string& split,
                                        const Dataset& data, const Classes& classes) {
  std::vector<Row> rows = IsArrayName(path) ? ReadArray(path) : ReadTable(path);
  return WithContext(path, [&] { return Match(std::move(rows), split, data, classes); });
}

std::vector<LabelledSample> LabelsFromFolders(const Dataset& data, const Classes& classes) {
  const auto folder_of = [&](size_t sample) {
    const std::string path = data.relative_path(sample);
    return path.find('/') == std::string::npos ? "" : path.substr(0, path.find('/'));
  };
  std::map<std::string, int> folders;
  for (size_t sample = 0; sample < data.size(); ++sample) folders[folder_of(sample)] = -1;
  if (classes.count == 0 || folders.contains("") || !NumberFolders(folders, classes)) return {};
  std::vector<LabelledSample> labelled;
  labelled.reserve(data.size());
  for (size_t sample = 0; sample < data.size(); ++sample)
    labelled.push_back({sample, folders[folder_of(sample)]});
  return labelled;
}

}  // namespace dpuforge::data
