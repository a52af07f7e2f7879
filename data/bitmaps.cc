// WebP, BMP and the PPM family.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb_image.h>
#include <webp/decode.h>
#include <webp/mux.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "data/codecs.h"
#include "data/orientation.h"

namespace dpuforge::data {
namespace {

// Reads a PPM file's numbers, between which there may be comments.
class PnmReader {
 public:
  explicit PnmReader(std::string_view text) : rest_(text) {}

  int Number(size_t most_digits = SIZE_MAX) {
    while (!rest_.empty() && (rest_[0] == '#' || std::isspace(static_cast<uint8_t>(rest_[0])) != 0))
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size())
                                          : 1);
    const std::string_view digits =
        rest_.substr(0, std::min(rest_.find_first_not_of("0123456789"), most_digits));
    const std::optional<int> number = ParseNumber<int>(digits);
    if (!number) throw Error("a number is missing");
    rest_.remove_prefix(digits.size());
    return *number;
  }

  int Byte() {
    if (rest_.empty()) throw Error("it ends early");
    return static_cast<uint8_t>(std::exchange(rest_, rest_.substr(1))[0]);
  }

 private:
  std::string_view rest_;
};

}  // namespace

StoredPicture ReadWebp(std::string_view file) {
  const WebPData bytes = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  int width = 0;
  int height = 0;
  if (WebPGetInfo(bytes.bytes, bytes.size, &width, &height) == 0)
    throw Error("its header cannot be read");
  vision::Image image(width, height, 3);
  if (WebPDecodeBGRInto(bytes.bytes, bytes.size, image.bytes.data(), image.bytes.size(),
                        3 * width) == nullptr)
    throw Error("its pixels cannot be read");
  const std::unique_ptr<WebPMux, decltype(&WebPMuxDelete)> webp(WebPMuxCreate(&bytes, 0),
                                                                WebPMuxDelete);
  const auto chunk = [&](const char* name) {
    WebPData data = {};
    if (WebPMuxGetChunk(webp.get(), name, &data) != WEBP_MUX_OK) return std::string();
    return std::string(reinterpret_cast<const char*>(data.bytes), data.size);
  };
  return {std::move(image), OrientationOf({chunk("EXIF"), chunk("XMP ")}).value_or(1)};
}

// stb_image would read zeros past the end of a file.
StoredPicture ReadBmp(std::string_view file) {
  struct Reader {
    std::string_view rest;
    bool overran = false;
  } reader = {file};
  const stbi_io_callbacks callbacks = {
      [](void* user, char* to, int size) {
        auto& [rest, overran] = *static_cast<Reader*>(user);
        overran = overran || rest.empty();
        const size_t count = rest.copy(to, size);
        rest.remove_prefix(count);
        return static_cast<int>(count);
      },
      [](void* user, int size) {
        std::string_view& rest = static_cast<Reader*>(user)->rest;
        rest.remove_prefix(std::min<size_t>(size, rest.size()));
      },
      [](void* user) { return static_cast<Reader*>(user)->rest.empty() ? 1 : 0; }};
  int width = 0;
  int height = 0;
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_callbacks(&callbacks, &reader, &width, &height, nullptr, 3), stbi_image_free);
  if (pixels == nullptr || reader.overran)
    throw Error("{}", reader.overran ? "it ends early" : stbi_failure_reason());
  vision::Image image({pixels.get(), width, height, 3, int64_t{3} * width});
  SwapRedAndBlue(image);
  return {std::move(image)};
}

// Values of up to 8 bits are stretched to that range. Deeper ones stay, as in other formats.
StoredPicture ReadPnm(std::string_view file) {
  const int kind = (file[1] - '1') % 3;  // Black and white, grey, or colour.
  const bool binary = file[1] > '3';
  PnmReader reader(file.substr(2));
  const int width = reader.Number();
  const int height = reader.Number();
  const int white = kind == 0 ? 1 : reader.Number();
  if (white < 1 || white > UINT16_MAX) throw Error("its largest value cannot be {}", white);
  if (int64_t{width} * height > 8 * std::ssize(file)) throw Error("it ends early");
  vision::Image image(width, height, kind == 2 ? 3 : 1, white > UINT8_MAX ? 16 : 8);
  if (binary) reader.Byte();
  int packed = 0;
  const auto next = [&](int64_t i) {
    if (!binary) return reader.Number(kind == 0 ? 1 : SIZE_MAX);
    if (kind != 0 || i % width % 8 == 0) packed = reader.Byte();
    if (kind == 0) return packed >> (7 - i % width % 8) & 1;
    return image.bits == 16 ? packed * 256 + reader.Byte() : packed;
  };
  for (int64_t i = 0; i < int64_t{width} * height * image.channels; ++i) {
    const int value = std::min(next(i), white);
    if (image.bits == 16) {
      reinterpret_cast<uint16_t*>(image.bytes.data())[i] = static_cast<uint16_t>(value);
    } else {
      image.bytes[i] =
          static_cast<uint8_t>(((kind == 0 ? 1 - value : value) * 255 + white / 2) / white);
    }
  }
  SwapRedAndBlue(image);
  return {std::move(image)};
}

void SwapRedAndBlue(vision::Image& image) {
  const int64_t size = image.bits / 8;
  for (auto pixel = image.bytes.begin(); image.channels == 3 && pixel != image.bytes.end();
       pixel += 3 * size)
    std::swap_ranges(pixel, pixel + size, pixel + 2 * size);
}

}  // namespace dpuforge::data
