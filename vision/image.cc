#include "vision/image.h"

#include <algorithm>

#include "base/error.h"

namespace dpuforge::vision {

Image::Image(int64_t columns, int64_t rows, int colours, int depth)
    : channels(colours), bits(depth) {
  if (columns < 1 || rows < 1 || columns > kMaxPixels / rows)
    throw Error("it claims {}x{} pixels, and a picture has from 1 to {}", columns, rows,
                kMaxPixels);
  width = static_cast<int>(columns);
  height = static_cast<int>(rows);
  bytes.resize(rows * row_bytes());
}

Image::Image(const Pixels& source)
    : Image(source.width, source.height, source.channels, source.bits) {
  for (int y = 0; y < height; ++y)
    std::copy_n(source.data + y * source.row_bytes, row_bytes(), row(y));
}

}  // namespace dpuforge::vision
