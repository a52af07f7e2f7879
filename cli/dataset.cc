#include "cli/dataset.h"

#include <glog/logging.h>

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "cli/raw.h"

namespace dpuforge::cli {

namespace fs = std::filesystem;

Dataset::Dataset(const std::vector<std::string>& paths, std::vector<Port> inputs,
                 Preprocessing preprocessing)
    : inputs_(std::move(inputs)),
      preprocessing_(std::move(preprocessing)),
      columns_(inputs_.size()) {
  if (inputs_.size() != 1 && paths.size() != inputs_.size()) {
    throw UsageError(
        "the model has {} inputs, so it needs as many files or folders, in their order",
        inputs_.size());
  }
  for (size_t i = 0; i < paths.size(); ++i) AddPath(paths[i], i % inputs_.size());
  for (size_t i = 1; i < columns_.size(); ++i) {
    if (columns_[i].size() != size())
      throw Error("'{}' has {} samples, but '{}' has {}", paths[i], columns_[i].size(), paths[0],
                  size());
  }
  if (!skipped_.empty()) {
    LOG(WARNING) << "note: skipped " << skipped_.size()
                 << " files that are hidden or of no known format, such as '"
                 << Printable(std::ranges::min(skipped_)) << "'";
  }
}

void Dataset::AddPath(const std::string& path, size_t input) {
  std::error_code failure;
  if (!fs::exists(path, failure))
    throw Error("cannot read '{}': there is no such file or folder", path);
  if (!fs::is_directory(path, failure)) return AddFile(path, input);
  std::vector<std::string> files;
  std::vector<std::string> raw_files;
  std::vector<fs::path> above = {fs::canonical(path, failure)};  // The folders around an entry.
  for (fs::recursive_directory_iterator
           entry(path, fs::directory_options::follow_directory_symlink, failure),
       end;
       !failure && entry != end; entry.increment(failure)) {
    const std::string file = entry->path();
    const bool hidden = entry->path().filename().string().starts_with('.');
    if (std::error_code ignored; entry->is_directory(ignored)) {
      above.resize(entry.depth() + 1);
      const fs::path folder = fs::canonical(file, ignored);
      // A link back up would give every picture many times.
      if (hidden || std::ranges::count(above, folder) > 0) entry.disable_recursion_pending();
      above.push_back(folder);
    } else if (!hidden && (IsPictureName(file) || Extension(file) == ".npy")) {
      files.push_back(file);
    } else {
      (!hidden && IsRawName(file) ? raw_files : skipped_).push_back(file);
    }
  }
  if (failure) throw Error("cannot read '{}': {}", path, failure.message());
  // Beside files of a known format, a .bin could be anything.
  if (files.empty()) files.swap(raw_files);
  skipped_.insert(skipped_.end(), raw_files.begin(), raw_files.end());
  if (files.empty())
    throw Error(
        "'{}' holds no pictures (JPEG, PNG, BMP, WebP, TIFF or PPM), .npy files or raw tensors",
        path);
  std::ranges::sort(files);
  for (const std::string& file : files) AddFile(file, input);
}

void Dataset::AddFile(const std::string& path, size_t input) {
  std::vector<Item>& column = columns_[input];
  if (Extension(path) != ".npy") {
    has_pictures_ = has_pictures_ || !IsRawName(path);
    return column.push_back({path});
  }
  const auto npy = std::make_shared<const NpyFile>(path);
  const xir::Shape& wanted = inputs_[input].shape;
  const xir::Shape sample(wanted.begin() + (!wanted.empty() && wanted[0] == 1 ? 1 : 0),
                          wanted.end());
  if (npy->shape() == wanted || npy->shape() == sample) return column.push_back({path, npy});
  if (npy->shape().empty() || !std::ranges::equal(std::span(npy->shape()).subspan(1), sample)) {
    throw Error("'{}' has shape {}, but input '{}' takes {}, with any batch size", path,
                ListText(npy->shape()), inputs_[input].name, ListText(wanted));
  }
  for (int row = 0; row < npy->shape()[0]; ++row) column.push_back({path, npy, row});
}

std::string Dataset::name(size_t sample) const {
  const Item& item = columns_[0][sample];
  return ValidUtf8(item.row < 0 ? item.path : fmt::format("{}[{}]", item.path, item.row));
}

std::vector<Array> Dataset::Load(size_t sample) const {
  std::vector<Array> arrays;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Item& item = columns_[i][sample];
    if (item.npy) {
      arrays.push_back(item.npy->Read(std::max(item.row, 0), inputs_[i].shape));
    } else if (IsRawName(item.path)) {
      arrays.push_back(LoadRaw(item.path, inputs_[i]));
    } else {
      arrays.push_back(LoadPicture(item.path, inputs_[i], preprocessing_));
    }
  }
  return arrays;
}

}  // namespace dpuforge::cli
