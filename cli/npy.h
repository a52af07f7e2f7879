// NumPy's .npy files.
#pragma once

#include <string>

#include "op_registry/array.h"

namespace dpuforge::cli {

// Reads pieces on demand, so a file may be larger than memory.
class NpyFile {
 public:
  // Reads the header. Throws Error, naming the file, if it is damaged or not a plain array.
  explicit NpyFile(std::string path);

  [[nodiscard]] const xir::Shape& shape() const { return shape_; }

  // Piece `index`, when the elements are cut into pieces of `piece_shape`. float64 becomes float32.
  [[nodiscard]] Array Read(int64_t index, const xir::Shape& piece_shape) const;

 private:
  void ReadHeader();

  std::string path_;
  xir::Shape shape_;
  xir::DataType type_;
  bool fortran_order_ = false;
  int64_t data_offset_ = 0;
};

void WriteNpy(const std::string& path, const Array& array);

}  // namespace dpuforge::cli
