#include "data/orientation.h"

#include <libexif/exif-data.h>

#include <memory>

#include "base/text.h"

namespace dpuforge::data {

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

}  // namespace dpuforge::data
