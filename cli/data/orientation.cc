#include "cli/data/orientation.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <webp/mux.h>

#include <memory>
#include <span>

#include "base/error.h"
#include "base/text.h"

namespace dpuforge::cli {
namespace {

Metadata OfWebp(std::string_view file) {
  const WebPData bytes = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPMux, decltype(&WebPMuxDelete)> webp(WebPMuxCreate(&bytes, 0),
                                                                WebPMuxDelete);
  const auto chunk = [&](const char* name) {
    WebPData data = {};
    if (WebPMuxGetChunk(webp.get(), name, &data) != WEBP_MUX_OK) return std::string();
    return std::string(reinterpret_cast<const char*>(data.bytes), data.size);
  };
  return {chunk("EXIF"), chunk("XMP ")};
}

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

void ReadPngBytes(png_structp png, png_bytep to, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.copy(reinterpret_cast<char*>(to), size) != size) throw Error("it ends early");
  rest.remove_prefix(size);
}

Metadata OfPng(std::string_view file) {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, const char* cause) { throw Error("{}", cause); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  const auto destroy = [&](png_structp* read) { png_destroy_read_struct(read, &info, nullptr); };
  const std::unique_ptr<png_structp, decltype(destroy)> cleanup(&png, destroy);
  png_set_read_fn(png, &file, ReadPngBytes);
  png_read_info(png, info);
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

Metadata ReadMetadata(std::string_view file) {
  if (file.starts_with("RIFF")) return OfWebp(file);
  return file.starts_with("\x89PNG") ? OfPng(file) : Metadata();
}

std::optional<int> OrientationOf(const Metadata& metadata) {
  const std::string block =
      std::string(metadata.exif.starts_with(kExifHeader) ? "" : kExifHeader) + metadata.exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(block.data()), block.size()),
      exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry != nullptr && entry->size >= 2) {
    const ExifByteOrder order = exif_data_get_byte_order(exif.get());
    return entry->size == 4 ? exif_get_slong(entry->data, order)
                            : exif_get_short(entry->data, order);
  }
  for (const std::string_view key :
       {"tiff:Orientation=\"", "tiff:Orientation='", "tiff:Orientation>"}) {
    if (const size_t at = metadata.xmp.find(key); at != std::string::npos)
      return ParseNumber<int>(metadata.xmp.substr(at + key.size(), 1));
  }
  return std::nullopt;
}

}  // namespace dpuforge::cli
