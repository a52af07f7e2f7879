// The zip file that `torch.export.save` writes. Nothing in it is unpickled or executed.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "op_registry/numeric/array.h"

struct zip;

namespace dpuforge::frontend::pt2 {

using Json = nlohmann::json;

// Throws Error if the text is nested too deeply, and Json::exception if it is not JSON.
[[nodiscard]] Json ParseJson(const std::string& text);

// An element type by its number in the export's schema.
struct ScalarType {
  std::string_view numpy_name;
  xir::DataType held_as;  // Every floating-point type is computed as float32.
};
[[nodiscard]] ScalarType ScalarTypeOf(int code);

class Archive {
 public:
  // `bytes` must outlive it. Throws Error if they are not such an archive.
  explicit Archive(std::string_view bytes);

  [[nodiscard]] const Json& program() const { return program_; }

  // A parameter, buffer or constant, by its name in the model.
  [[nodiscard]] Array ReadTensor(const std::string& name) const;

 private:
  [[nodiscard]] std::string Read(const std::string& path, int64_t max_bytes) const;
  [[nodiscard]] Json ReadJson(const std::string& path) const;

  std::unique_ptr<zip, void (*)(zip*)> zip_;
  uint64_t archive_bytes_;
  std::string folder_;
  Json program_;
  Json weights_;
  Json constants_;
};

}  // namespace dpuforge::frontend::pt2
