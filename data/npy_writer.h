// Writing a .npy file one sample at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "op_registry/numeric/array.h"

namespace dpuforge::data {

// The samples go to PATH.partial, which is a whole .npy file after each of them, and stays if the
// program is stopped. An earlier file at `path` is untouched until `Finish`.
class NpyWriter {
 public:
  // Creates missing folders. Every member throws Error, naming the file, if it cannot be written.
  explicit NpyWriter(std::string path);
  NpyWriter(const NpyWriter&) = delete;
  NpyWriter& operator=(const NpyWriter&) = delete;
  ~NpyWriter();

  [[nodiscard]] const std::string& path() const { return path_; }

  // All samples have one shape and type. They lie along the first axis.
  void Append(const Array& sample);
  // The same for samples that differ in their first extent.
  void AppendRows(const Array& rows);
  void Finish();
  // Leaves no PATH.partial behind.
  void Discard() { discarded_ = true; }

 private:
  void Write(const Array& sample, const xir::Shape& whole, const xir::Shape& longest);
  void WriteAt(int64_t offset, std::string_view bytes) const;
  [[noreturn]] void Fail() const;

  std::string path_;
  std::filesystem::path destination_;
  std::string draft_;
  int descriptor_ = -1;
  int samples_ = 0;
  int rows_ = 0;
  int64_t bytes_ = 0;
  bool discarded_ = false;
};

}  // namespace dpuforge::data
