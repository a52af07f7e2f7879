// The picture formats. Each reader throws Error, with the cause alone, unless the file is whole.
#pragma once

#include <string_view>

#include "vision/image.h"

namespace dpuforge::data {

struct StoredPicture {
  vision::Image image;
  int orientation = 1;         // In EXIF's numbers.
  bool premultiplied = false;  // Whether transparency has darkened the colours.
};

[[nodiscard]] StoredPicture ReadJpeg(std::string_view file);
// With `indices`, a palette is not applied, and few bits are not stretched.
[[nodiscard]] StoredPicture ReadPng(std::string_view file, bool indices = false);
[[nodiscard]] StoredPicture ReadTiff(std::string_view file);
[[nodiscard]] StoredPicture ReadWebp(std::string_view file);
[[nodiscard]] StoredPicture ReadBmp(std::string_view file);
[[nodiscard]] StoredPicture ReadPnm(std::string_view file);

// Between red first and blue first.
void SwapRedAndBlue(vision::Image& image);

}  // namespace dpuforge::data
