#include "data/decode.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "data/codecs.h"

namespace dpuforge::data {
namespace {

vision::Image Upright(StoredPicture picture) {
  const int orientation = picture.orientation;
  vision::Image& stored = picture.image;
  if (orientation < 2 || orientation > 8) return std::move(stored);
  const bool transposed = orientation >= 5;
  const bool mirrored = orientation % 4 >= 2;
  const bool upside_down = orientation % 4 == 3 || orientation % 4 == 0;
  vision::Image image(transposed ? stored.height : stored.width,
                      transposed ? stored.width : stored.height, stored.channels, stored.bits);
  const int64_t size = image.pixel_bytes();
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      int column = mirrored ? image.width - 1 - x : x;
      int row = upside_down ? image.height - 1 - y : y;
      if (transposed) std::swap(column, row);
      std::copy_n(stored.row(row) + column * size, size, image.row(y) + x * size);
    }
  }
  return image;
}

std::optional<StoredPicture> ReadByContent(std::string_view file, bool indices) {
  if (file.starts_with("\x89PNG")) return ReadPng(file, indices);
  if (file.starts_with("\xFF\xD8")) return ReadJpeg(file);
  if (file.starts_with("II") || file.starts_with("MM")) return ReadTiff(file);
  if (file.starts_with("RIFF") && file.find("WEBP") == 8) return ReadWebp(file);
  if (file.starts_with("BM")) return ReadBmp(file);
  if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6') return ReadPnm(file);
  return std::nullopt;
}

vision::Image Decode(const std::string& path, bool indices) {
  const std::string bytes = ReadFile(path);
  std::optional<StoredPicture> picture;
  std::string cause;
  try {
    picture = ReadByContent(bytes, indices);
  } catch (const Error& error) {
    cause = fmt::format(" ({})", error.what());
  }
  if (!picture && !IsPictureName(path))
    throw Error("'{}' is of a format that is not read; convert it to PNG, JPEG, TIFF or .npy",
                path);
  if (!picture)
    throw Error("'{}' is not a picture, or it is damaged or cut short{}; remove or replace it",
                path, cause);
  if (picture->premultiplied)
    throw Error("'{}' is a TIFF with transparency; save it as PNG, or without that", path);
  return Upright(std::move(*picture));
}

}  // namespace

bool IsPictureName(const std::string& path) {
  const std::vector<std::string_view> known =
      Split(".jpg .jpeg .jpe .jfif .png .bmp .webp .tif .tiff .ppm .pgm .pbm .pnm", " ");
  return std::ranges::count(known, Extension(path)) > 0;
}

vision::Image DecodePicture(const std::string& path) { return Decode(path, false); }

vision::Image DecodeClassNumbers(const std::string& path) {
  vision::Image image = Decode(path, true);
  if (image.channels != 1 || image.bits == 32)
    throw Error("'{}' has colours; save the class numbers as a grey or palette PNG", path);
  return image;
}

}  // namespace dpuforge::data
