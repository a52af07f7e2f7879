// Which way up a picture is stored, in EXIF's numbers from 1 to 8.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dpuforge::data {

inline constexpr std::string_view kExifHeader = {"Exif\0\0", 6};

struct Metadata {
  std::string exif;  // With or without its header.
  std::string xmp;
};

// From EXIF, or else from XMP's copy of that tag.
[[nodiscard]] std::optional<int> OrientationOf(const Metadata& metadata);

}  // namespace dpuforge::data
