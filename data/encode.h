#pragma once

#include <string>

#include "vision/image.h"

namespace dpuforge::data {

[[nodiscard]] bool IsJpegName(const std::string& path);

// The file for an 8-bit picture of that name: a JPEG, or else a PNG.
[[nodiscard]] std::string EncodePicture(vision::Image image, const std::string& path);

}  // namespace dpuforge::data
