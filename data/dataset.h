// Samples for a model, read from files one at a time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/array_layout.h"
#include "data/npy.h"
#include "op_registry/model/signature.h"
#include "vision/picture_input.h"

namespace dpuforge::data {

class Dataset {
 public:
  // Whether inputs are what the source model takes, or what only a session does.
  enum class Form : uint8_t { kAsGiven, kForSession };

  struct Sample {
    std::vector<Array> inputs = {};
    vision::Image picture = {};  // That of the first input, if it has one.
    vision::Placement placement = vision::Placement(std::array{1, 1});
  };

  [[nodiscard]] static Sample FromPicture(vision::Image picture, const Port& input,
                                          const vision::Preprocessing& preprocessing, Form form);

  // `paths` are pictures, arrays, raw tensors, or folders of them, which are read in the natural
  // order of their names with their subfolders. A model with several inputs takes one path for
  // each, or one .npz file for all. An array holds one sample or a batch. Throws Error if there are
  // none.
  Dataset(const std::vector<std::string>& paths, std::vector<Port> inputs,
          vision::Preprocessing preprocessing);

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
  const vision::Preprocessing& FixDepth(size_t sample);

  [[nodiscard]] Sample Load(size_t sample, Form form) const;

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
  [[nodiscard]] Sample LoadItem(const Item& item, const Port& input, Form form) const;
  [[nodiscard]] static Array LoadArray(const Item& item, const Port& input);

  std::vector<Port> inputs_;
  vision::Preprocessing preprocessing_;
  std::vector<std::vector<Item>> columns_;  // One for each input.
  bool has_pictures_ = false;
  std::vector<std::string> skipped_;
};

}  // namespace dpuforge::data
