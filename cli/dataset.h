// Samples for a model, read from files one at a time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/npy.h"
#include "cli/pictures.h"

namespace dpuforge::cli {

class Dataset {
 public:
  // `paths` are pictures, .npy files, raw tensors, or folders of them, which are read in the order
  // of their names with their subfolders. A model with several inputs takes one path for each. A
  // .npy file holds one sample, with or without its batch axis, or a batch. Throws Error if there
  // are none.
  Dataset(const std::vector<std::string>& paths, std::vector<Port> inputs,
          Preprocessing preprocessing);

  [[nodiscard]] size_t size() const { return columns_[0].size(); }
  [[nodiscard]] bool has_pictures() const { return has_pictures_; }
  [[nodiscard]] int skipped_files() const { return static_cast<int>(skipped_.size()); }

  // The file of a sample's first input, and the same with "[row]" if it holds a batch.
  [[nodiscard]] const std::string& path(size_t sample) const { return columns_[0][sample].path; }
  [[nodiscard]] std::string name(size_t sample) const;

  [[nodiscard]] std::vector<Array> Load(size_t sample) const;

 private:
  struct Item {
    std::string path;
    std::shared_ptr<const NpyFile> npy = nullptr;
    int row = -1;
  };

  void AddPath(const std::string& path, size_t input);
  void AddFile(const std::string& path, size_t input);

  std::vector<Port> inputs_;
  Preprocessing preprocessing_;
  std::vector<std::vector<Item>> columns_;  // One for each input.
  bool has_pictures_ = false;
  std::vector<std::string> skipped_;
};

}  // namespace dpuforge::cli
