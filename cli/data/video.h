// Video files. The decoder is a module, since its libraries are many and slow to load.
#pragma once

#include <cstdint>
#include <optional>

#include "base/module.h"
#include "runtime/picture_input.h"

namespace dpuforge::cli {

class Video {
 public:
  Video() = default;
  Video(const Video&) = delete;
  Video& operator=(const Video&) = delete;
  virtual ~Video() = default;

  // What the file says of itself, which may be an estimate, or 0.
  [[nodiscard]] virtual int64_t stated_frames() const = 0;
  // The pixels hold until the next call. Nothing at the end.
  virtual std::optional<Pixels> NextFrame() = 0;
};

// The caller owns the result, which is null if the file cannot be decoded.
DPUFORGE_MODULE_ENTRY Video* dpuforge_open_video(const char* path);

}  // namespace dpuforge::cli
