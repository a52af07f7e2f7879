#include "data/dataset.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "data/decode.h"
#include "data/file_names.h"
#include "data/note.h"
#include "data/raw.h"
#include "op_registry/numeric/strides.h"
#include "runtime/boundary.h"

namespace dpuforge::data {

namespace fs = std::filesystem;

Dataset::Dataset(const std::vector<std::string>& paths, std::vector<Port> inputs,
                 vision::Preprocessing preprocessing)
    : inputs_(std::move(inputs)),
      preprocessing_(std::move(preprocessing)),
      columns_(inputs_.size()) {
  if (inputs_.empty()) throw Error("the model has no inputs, so it takes no data");
  const bool one_for_all = paths.size() == 1 && Extension(paths[0]) == ".npz";
  if (inputs_.size() != 1 && !one_for_all && paths.size() != inputs_.size()) {
    throw UsageError(
        "the model has {} inputs, so it needs as many files or folders, in their order",
        inputs_.size());
  }
  for (size_t i = 0; i < std::max(paths.size(), inputs_.size()) && !paths.empty(); ++i)
    AddPath(paths[i % paths.size()], i % inputs_.size());
  for (size_t i = 1; i < columns_.size(); ++i) {
    if (columns_[i].size() == size()) continue;
    throw Error("'{}' has {} samples for input '{}', but '{}' has {}", paths[i % paths.size()],
                columns_[i].size(), inputs_[i].name, paths[0], size());
  }
  if (!skipped_.empty()) {
    Note("skipped {} files that are hidden or of no known format, such as '{}'", skipped_.size(),
         std::ranges::min(skipped_));
  }
}

void Dataset::AddPath(const std::string& path, size_t input) {
  std::error_code failure;
  if (!fs::exists(path, failure))
    throw Error("cannot read '{}': there is no such file or folder", path);
  if (!fs::is_directory(path, failure)) return AddFile(path, path.rfind('/') + 1, input);
  std::vector<std::string> files;
  std::vector<std::string> raw_files;
  std::vector<fs::path> above = {fs::canonical(path, failure)};  // The folders around an entry.
  for (fs::recursive_directory_iterator
           entry(path, fs::directory_options::follow_directory_symlink, failure),
       end;
       !failure && entry != end; entry.increment(failure)) {
    const std::string file = entry->path();
    const bool hidden = entry->path().filename().string().starts_with('.') ||
                        entry->path().filename() == "__MACOSX";
    if (std::error_code ignored; entry->is_directory(ignored)) {
      above.resize(entry.depth() + 1);
      const fs::path folder = fs::canonical(file, ignored);
      // A link back up would give every picture many times.
      if (hidden || std::ranges::count(above, folder) > 0) entry.disable_recursion_pending();
      above.push_back(folder);
    } else if (!hidden && (IsPictureName(file) || IsArrayName(file))) {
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
  SortNaturally(files);
  for (const std::string& file : files) AddFile(file, (fs::path(path) / "").string().size(), input);
}

// The array with the input's name or place, or else the only one that fits it.
Dataset::StoredArray Dataset::FindArray(const std::string& path, size_t input) const {
  const Port& port = inputs_[input];
  std::vector<std::string> names = ArraysIn(path);
  const std::string place = fmt::format("arr_{}", input);
  if (std::ranges::count(names, port.name) > 0) {
    names = {port.name};
  } else if (inputs_.size() > 1 && std::ranges::count(names, place) > 0) {
    names = {place};
  }
  std::vector<StoredArray> fitting;
  std::string misfit;
  for (const std::string& name : names) {
    try {
      auto file = std::make_unique<const NpyFile>(path, name);
      const std::optional<ArrayLayout> layout = FindLayout(file->shape(), port.shape);
      if (!layout) {
        throw Error("'{}' has shape {}, but input '{}' takes {}, with any batch size", path,
                    ListText(file->shape()), port.name, ListText(port.shape));
      }
      fitting.push_back({std::move(file), *layout});
    } catch (const Error& error) {  // An archive may hold names and labels too.
      if (misfit.empty()) misfit = error.what();
    }
  }
  if (fitting.empty()) throw Error("{}", misfit);
  if (fitting.size() > 1) {
    throw Error("'{}' has several arrays that fit input '{}', among {}; give one that name", path,
                port.name, Join(names, ", "));
  }
  const xir::DataType type = fitting[0].file->type();
  if ((type == xir::kUint8 || type == xir::kInt8) && port.dtype.starts_with("float")) {
    throw Error(
        "'{}' is {}, which could be pixels or values that are ready, and input '{}' takes {}; "
        "preprocess it, and save it with astype('float32')",
        path, NumpyName(type), port.name, port.dtype);
  }
  return std::move(fitting[0]);
}

void Dataset::AddFile(const std::string& path, size_t folder_size, size_t input) {
  std::vector<Item>& column = columns_[input];
  if (IsArrayName(path)) {
    const auto array = std::make_shared<const StoredArray>(FindArray(path, input));
    for (int64_t row = 0; row < array->layout.samples; ++row)
      column.push_back({path, folder_size, array, row});
    return;
  }
  if (!IsRawName(path)) {
    WithContext(path, [&] { return vision::PictureFormat(inputs_[input]); });
    has_pictures_ = true;
  }
  column.push_back({path, folder_size});
}

std::string Dataset::name(size_t sample) const {
  const Item& item = columns_[0][sample];
  const bool in_batch = item.array && item.array->layout.is_batch;
  return ValidUtf8(in_batch ? fmt::format("{}[{}]", item.path, item.row) : item.path);
}

std::string Dataset::relative_path(size_t sample) const {
  return path(sample).substr(columns_[0][sample].folder_size);
}

const vision::Preprocessing& Dataset::FixDepth(size_t sample) {
  std::set<int> depths;
  for (const std::vector<Item>& column : columns_) {
    const Item& item = column[sample];
    if (!item.array && !IsRawName(item.path)) depths.insert(DecodePicture(item.path).bits);
  }
  if (depths.size() == 1 && preprocessing_.TakesDepth(*depths.begin()))
    preprocessing_.bits = *depths.begin();
  preprocessing_.Check();
  return preprocessing_;
}

Dataset::Sample Dataset::FromPicture(vision::Image picture, const Port& input,
                                     const vision::Preprocessing& preprocessing, Form form) {
  const vision::Pixels pixels = picture.pixels();
  Sample sample = {
      {},
      std::move(picture),
      {{pixels.width, pixels.height}, vision::PictureFormat(input).size(), preprocessing}};
  sample.inputs.push_back(form == Form::kForSession
                              ? vision::PreparePicture(pixels, input, preprocessing).input
                              : vision::PictureToInput(pixels, input, preprocessing));
  return sample;
}

Dataset::Sample Dataset::LoadItem(const Item& item, const Port& input, Form form) const {
  if (!item.array && !IsRawName(item.path)) {
    vision::Image picture = DecodePicture(item.path);
    return WithContext(
        item.path, [&] { return FromPicture(std::move(picture), input, preprocessing_, form); });
  }
  Sample sample;
  sample.inputs.push_back(item.array ? LoadArray(item, input) : LoadRaw(item.path, input));
  if (vision::TakesPictures(input))
    sample.placement = vision::Placement(vision::PictureFormat(input).size());
  return sample;
}

Array Dataset::LoadArray(const Item& item, const Port& input) {
  const ArrayLayout& layout = item.array->layout;
  const bool is_real = input.levels && item.array->file->type().kind == xir::kFloat32.kind;
  Array sample = is_real ? Array(input.shape, xir::kFloat32) : runtime::MakeInput(input);
  Array stored = item.array->file->Read(item.row, layout.piece, sample.type);
  if (layout.order.empty()) {
    sample.data = std::move(stored.data);
  } else {
    StridedCopy::Transpose(layout.piece, layout.order, sample.type)(stored.data.data(),
                                                                    sample.data.data());
  }
  return sample;
}

Dataset::Sample Dataset::Load(size_t sample, Form form) const {
  Sample loaded = LoadItem(columns_[0][sample], inputs_[0], form);
  for (size_t i = 1; i < inputs_.size(); ++i)
    loaded.inputs.push_back(std::move(LoadItem(columns_[i][sample], inputs_[i], form).inputs[0]));
  return loaded;
}

}  // namespace dpuforge::data
