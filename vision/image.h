// Pictures in memory.
#pragma once

#include <cstdint>
#include <vector>

namespace dpuforge::vision {

// Rows of pixels that are grey, or blue, green and red as OpenCV has them.
struct Pixels {
  const uint8_t* data;
  int width;
  int height;
  int channels;
  int64_t row_bytes;
  int bits = 8;  // Unsigned 8 or 16, or 32 for floats.
};

// The same in memory of its own, with no gaps between rows.
struct Image {
  static constexpr int64_t kMaxPixels = int64_t{1} << 30;

  Image() = default;
  // Throws Error if it would have no pixels, or too many.
  Image(int64_t columns, int64_t rows, int colours, int depth = 8);
  explicit Image(const Pixels& source);

  [[nodiscard]] int64_t pixel_bytes() const { return channels * bits / 8; }
  [[nodiscard]] int64_t row_bytes() const { return width * pixel_bytes(); }
  [[nodiscard]] uint8_t* row(int64_t y) { return bytes.data() + y * row_bytes(); }
  [[nodiscard]] Pixels pixels() const {
    return {bytes.data(), width, height, channels, row_bytes(), bits};
  }

  int width = 0;
  int height = 0;
  int channels = 0;
  int bits = 8;
  std::vector<uint8_t> bytes;
};

}  // namespace dpuforge::vision
