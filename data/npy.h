// Reading NumPy's .npy and .npz files.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "op_registry/numeric/array.h"

namespace dpuforge::data {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

[[nodiscard]] bool IsArrayName(const std::string& path);

// The names of the arrays in an .npz file. A .npy file has one, whose name is empty.
[[nodiscard]] std::vector<std::string> ArraysIn(const std::string& path);

// Reads pieces on demand, so a file may be larger than memory. That is quickest in their order.
class NpyFile {
 public:
  // Reads the header. Throws Error, naming the file, if it is damaged or not a plain array.
  NpyFile(std::string path, std::string array_name);

  [[nodiscard]] const xir::Shape& shape() const { return shape_; }
  [[nodiscard]] xir::DataType type() const { return type_; }

  // Piece `index`, when the elements are cut into pieces of `piece_shape`. Throws Error if a value
  // does not fit `type`; float32 takes every number, and rounds it.
  [[nodiscard]] Array Read(int64_t index, const xir::Shape& piece_shape, xir::DataType type) const;

 private:
  // Gives `size` bytes from `offset` on, or fewer at the end. Offsets must not go back.
  using Reader = std::function<std::string(int64_t offset, int64_t size)>;

  [[nodiscard]] Reader Open() const;
  void ReadHeader();
  [[nodiscard]] std::string ReadBytes(int64_t offset, int64_t size) const;

  std::string path_;
  std::string array_name_;
  xir::Shape shape_;
  xir::DataType type_;
  bool big_endian_ = false;
  bool fortran_order_ = false;
  int64_t data_offset_ = 0;
  int64_t data_bytes_ = 0;

  // Kept until the last piece has been read.
  mutable std::mutex mutex_;
  mutable Reader reader_;
  mutable int64_t read_up_to_ = 0;
  mutable std::string reordered_;  // All of an array in Fortran's order.
};

}  // namespace dpuforge::data
