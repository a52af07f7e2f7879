// The one table of the files in which people keep models, whether we read them or not.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace dpuforge {

enum class Format : uint8_t {
  kXmodel,
  kPt2,
  kOnnx,
  kTflite,
  kKeras,
  kSavedModel,
  kUltralytics,
  kOther
};

struct FormatInfo {
  Format format;
  std::string_view name;        // With its article, to follow "is".
  std::string_view extensions;  // With spaces between.
  std::string_view way_in;      // What to do with it where it cannot be taken as it is.
  // Whether a file's first and last bytes show the format. Null if only its extension can.
  bool (*is_marked)(std::string_view head, std::string_view tail) = nullptr;

  // "'net.cfg' is a Darknet model; ...".
  [[nodiscard]] std::string Refusal(const std::string& path) const;
};

// By its content, and otherwise by its extension. Null if neither tells, and for no file.
[[nodiscard]] const FormatInfo* FindFormat(const std::string& path);

// Whether it is a .pt file that shows no other format. That is taken to be from Ultralytics.
[[nodiscard]] bool IsCheckpoint(const std::string& path);

// ".pt2, .onnx, ...": the usual extension of each format that can be imported.
[[nodiscard]] std::string ImportedExtensions();

}  // namespace dpuforge
