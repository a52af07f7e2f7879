#include <png.h>

#include <memory>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "data/codecs.h"
#include "data/orientation.h"

namespace dpuforge::data {
namespace {

// ImageMagick's form: a name, a length, and then lines of hexadecimal digits.
std::string FromRawProfile(std::string_view text) {
  std::string bytes;
  for (int number = 0; const std::string_view line : Split(text, "\n")) {
    if (++number <= 2) continue;
    for (size_t at = 0; at < line.size(); at += 2)
      bytes += static_cast<char>(ParseNumber<int>(line.substr(at, 2), 16).value_or(0));
  }
  return bytes;
}

void ReadBytes(png_structp png, png_bytep to, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.copy(reinterpret_cast<char*>(to), size) != size) throw Error("it ends early");
  rest.remove_prefix(size);
}

Metadata MetadataOf(png_structp png, png_infop info) {
  Metadata metadata;
  png_textp texts = nullptr;
  const int count = png_get_text(png, info, &texts, nullptr);
  for (const png_text& text : std::span(texts, count)) {
    const std::string_view key = text.key;
    if (key == "Raw profile type exif") metadata.exif = FromRawProfile(text.text);
    if (key == "XML:com.adobe.xmp") metadata.xmp = text.text;
  }
  png_bytep exif = nullptr;
  if (png_uint_32 size = 0; png_get_eXIf_1(png, info, &size, &exif) != 0)
    metadata.exif.assign(reinterpret_cast<const char*>(exif), size);
  return metadata;
}

}  // namespace

StoredPicture ReadPng(std::string_view file, bool indices) {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, const char* cause) { throw Error("{}", cause); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  const auto destroy = [&](png_structp* read) { png_destroy_read_struct(read, &info, nullptr); };
  const std::unique_ptr<png_structp, decltype(destroy)> cleanup(&png, destroy);
  png_set_read_fn(png, &file, ReadBytes);
  png_read_info(png, info);
  indices ? png_set_packing(png) : png_set_expand(png);
  png_set_strip_alpha(png);
  png_set_bgr(png);
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  vision::Image image(png_get_image_width(png, info), png_get_image_height(png, info),
                      png_get_channels(png, info), png_get_bit_depth(png, info));
  for (int64_t row = 0; row < int64_t{passes} * image.height; ++row)
    png_read_row(png, image.row(row % image.height), nullptr);
  png_read_end(png, info);
  return {std::move(image), OrientationOf(MetadataOf(png, info)).value_or(1)};
}

}  // namespace dpuforge::data
