// Videos, cameras and streams. Their code is a module, since its libraries are many and slow to
// load.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/module.h"
#include "vision/image.h"

namespace dpuforge::cli {

class Video {
 public:
  Video() = default;
  Video(const Video&) = delete;
  Video& operator=(const Video&) = delete;
  virtual ~Video() = default;

  // What it says of itself, which may be an estimate, or 0.
  [[nodiscard]] virtual int64_t stated_frames() const = 0;
  [[nodiscard]] virtual double frames_per_second() const = 0;
  // The pixels hold until the next call. Nothing at the end, or for a frame that cannot be decoded.
  virtual std::optional<vision::Pixels> NextFrame() = 0;
  // What the decoder has complained of since the last call, if anything.
  virtual std::string TakeFault() = 0;
};

// An MP4 file, which is complete once this is destroyed. It cannot tell whether a write has failed.
class VideoWriter {
 public:
  VideoWriter() = default;
  VideoWriter(const VideoWriter&) = delete;
  VideoWriter& operator=(const VideoWriter&) = delete;
  virtual ~VideoWriter() = default;

  virtual void Write(const vision::Pixels& frame) = 0;
};

// The caller owns the results, which are null on failure. `source` is a file, a device or an
// address, and `seconds` is how long to wait for one that does not answer.
DPUFORGE_MODULE_ENTRY Video* dpuforge_open_video(const char* source, double seconds);
DPUFORGE_MODULE_ENTRY VideoWriter* dpuforge_write_video(const char* path, double frames_per_second,
                                                        int width, int height);

}  // namespace dpuforge::cli
