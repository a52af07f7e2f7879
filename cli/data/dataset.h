// Samples for a model, read from files one at a time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/data/array_layout.h"
#include "cli/data/npy.h"
#include "op_registry/model/signature.h"
#include "runtime/preprocessing.h"

namespace dpuforge::cli {

class Dataset {
 public:
  // `paths` are pictures, arrays, raw tensors, or folders of them, which are read in the natural
  // order of their names with their subfolders. A model with several inputs takes one path for
  // each, or one .npz file for all. An array holds one sample or a batch. Throws Error if there are
  // none.
  Dataset(const std::vector<std::string>& paths, std::vector<Port> inputs,
          Preprocessing preprocessing);

  [[nodiscard]] size_t size() const { return columns_[0].size(); }
  [[nodiscard]] bool has_pictures() const { return has_pictures_; }
  // Such samples are best loaded in their order.
  [[nodiscard]] bool is_array(size_t sample) const { return columns_[0][sample].array != nullptr; }

  // The file of a sample's first input, and the same with "[row]" if it holds a batch.
  [[nodiscard]] const std::string& path(size_t sample) const { return columns_[0][sample].path; }
  [[nodiscard]] std::string name(size_t sample) const;

  // That file within the folder that was given, or else its bare name.
  [[nodiscard]] std::string relative_path(size_t sample) const;

  // Holds all pictures to the depth of this sample's, and returns the preprocessing that says so.
  const Preprocessing& FixDepth(size_t sample);

  [[nodiscard]] std::vector<Array> Load(size_t sample) const;

 private:
  struct StoredArray {
    std::unique_ptr<const NpyFile> file;
    ArrayLayout layout;
  };
  struct Item {
    std::string path;
    size_t folder_size;  // Of the start of `path` that is not relative.
    std::shared_ptr<const StoredArray> array = nullptr;
    int64_t row = 0;
  };

  void AddPath(const std::string& path, size_t input);
  void AddFile(const std::string& path, size_t folder_size, size_t input);
  [[nodiscard]] StoredArray FindArray(const std::string& path, size_t input) const;
  [[nodiscard]] Array LoadItem(const Item& item, const Port& input) const;

  std::vector<Port> inputs_;
  Preprocessing preprocessing_;
  std::vector<std::vector<Item>> columns_;  // One for each input.
  bool has_pictures_ = false;
  std::vector<std::string> skipped_;
};

}  // namespace dpuforge::cli
