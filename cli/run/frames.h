// The frames of one video, camera or stream.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "cli/run/video.h"

namespace dpuforge::cli {

// Whether an argument is a camera's number or device, an address, a GStreamer pipeline or a pipe.
[[nodiscard]] bool IsStream(const std::string& argument);
[[nodiscard]] bool IsVideoName(const std::string& path);

// A function of the video module. Throws Error, starting with `failure`, if it cannot be had.
[[nodiscard]] void* FindVideoFunction(const char* name, const std::string& failure);

struct Frame {
  int64_t number;
  vision::Image image;
  std::string failure = {};  // Why there is no image.
  int64_t dropped = 0;       // So far.
};

// A live source is read on a thread of its own, and only its newest frame is kept. A file gives
// every frame.
class Frames {
 public:
  // Throws Error if it cannot be opened within that many seconds.
  Frames(const std::string& argument, double seconds);
  Frames(const Frames&) = delete;
  Frames& operator=(const Frames&) = delete;
  ~Frames();

  // Without any password that an address holds.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int64_t stated_frames() const { return stated_frames_; }
  [[nodiscard]] double frames_per_second() const { return frames_per_second_; }

  // Nothing at the end. If that comes too early, a failure comes before it.
  std::optional<Frame> Next();

 private:
  std::optional<Frame> Read();
  [[nodiscard]] std::string WhyItEndsTooEarly() const;
  void KeepReading();

  std::string name_;
  std::unique_ptr<Video> video_;
  int64_t stated_frames_ = 0;
  double frames_per_second_ = 0;
  bool live_ = false;
  bool may_end_ = true;
  bool ended_ = false;
  int64_t read_ = 0;
  int64_t decoded_ = 0;
  int misses_ = 0;  // In a row.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Frame> newest_;
  int64_t dropped_ = 0;
  bool exhausted_ = false;
  bool closing_ = false;
  std::thread reader_;
};

}  // namespace dpuforge::cli
