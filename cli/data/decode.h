// From a picture file to upright pixels.
#pragma once

#include <memory>
#include <string>

#include "runtime/picture_input.h"

namespace dpuforge::cli {

struct Picture {
  Pixels pixels;
  std::shared_ptr<const void> memory;
};

[[nodiscard]] bool IsPictureName(const std::string& path);

// Values keep their depth, and alpha is dropped. Throws Error, naming the file, unless it is whole.
[[nodiscard]] Picture DecodePicture(const std::string& path);

}  // namespace dpuforge::cli
