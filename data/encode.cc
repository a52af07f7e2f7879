#include "data/encode.h"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <stb_image_write.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "data/codecs.h"

namespace dpuforge::data {

bool IsJpegName(const std::string& path) {
  return std::ranges::count(Split(".jpg .jpeg .jpe .jfif", " "), Extension(path)) > 0;
}

std::string EncodePicture(vision::Image image, const std::string& path) {
  constexpr int kQuality = 92;
  const bool jpeg = IsJpegName(path);
  if (image.bytes.size() > INT32_MAX / 2 ||
      (jpeg && std::max(image.width, image.height) > UINT16_MAX))
    throw Error("cannot write '{}': {}x{} pixels are too many", path, image.width, image.height);
  SwapRedAndBlue(image);
  std::string file;
  const auto append = [](void* to, void* bytes, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), size);
  };
  const auto write = jpeg ? stbi_write_jpg_to_func : stbi_write_png_to_func;
  if (write(append, &file, image.width, image.height, image.channels, image.bytes.data(),
            jpeg ? kQuality : 0) == 0)
    throw std::bad_alloc();
  return file;
}

}  // namespace dpuforge::data
