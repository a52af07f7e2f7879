// From a picture file to upright pixels.
#pragma once

#include <string>

#include "vision/image.h"

namespace dpuforge::data {

[[nodiscard]] bool IsPictureName(const std::string& path);

// Values keep their depth, and alpha is dropped. Throws Error, naming the file, unless it is whole.
[[nodiscard]] vision::Image DecodePicture(const std::string& path);

// The same for a PNG file whose greys or palette indices are class numbers.
[[nodiscard]] vision::Image DecodeClassNumbers(const std::string& path);

}  // namespace dpuforge::data
