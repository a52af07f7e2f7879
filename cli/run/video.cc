#include "cli/run/video.h"

#include <dlfcn.h>

#include <array>
#include <cstdarg>
#include <memory>
#include <mutex>
#include <opencv2/core/utility.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/videoio.hpp>
#include <opencv2/videoio/registry.hpp>
#include <utility>

#include "base/text.h"

// The oldest releases lack the `open` that takes parameters, and must still load this module.
asm(".weak _ZN2cv12VideoCapture4openERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEiRKSt6"
    "vectorIiSaIiEE");

namespace dpuforge::cli {
namespace {

// OpenCV passes off a frame that FFmpeg has patched up as whole, so only the log shows damage. One
// video is read at a time.
std::mutex fault_mutex;
std::string fault;
thread_local bool writing = false;

void OnLog(void* /*context*/, int level, const char* format, va_list arguments) {
  constexpr int kErrorLevel = 16;
  if (level > kErrorLevel || writing) return;
  std::array<char, 200> text = {};
  (void)std::vsnprintf(text.data(), text.size(), format, arguments);
  const std::scoped_lock lock(fault_mutex);
  if (fault.empty()) fault = Trim(text.data());
}

// OpenCV may set a logger of its own whenever it opens something.
void Listen() {
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  using Setter = void (*)(decltype(&OnLog));
  if (const auto set = reinterpret_cast<Setter>(dlsym(RTLD_DEFAULT, "av_log_set_callback")))
    set(OnLog);
}

class OpenCvVideo final : public Video {
 public:
  OpenCvVideo(const std::string& source, int milliseconds) {
    if (source.starts_with("/dev/video")) {
      capture_.open(source, cv::CAP_V4L2);
    } else if (source.starts_with('/') || source.find(" ! ") == std::string::npos) {
      // Before 4.5.3 it has no time limits.
      if (cv::getVersionMinor() == 5 && cv::getVersionRevision() < 3) {
        capture_.open(source, cv::CAP_FFMPEG);
      } else {
        capture_.open(source, cv::CAP_FFMPEG,
                      {cv::CAP_PROP_OPEN_TIMEOUT_MSEC, milliseconds, cv::CAP_PROP_READ_TIMEOUT_MSEC,
                       milliseconds});
      }
      // An image may have an OpenCV that was built without FFmpeg.
      if (!is_open() && !cv::videoio_registry::hasBackend(cv::CAP_FFMPEG)) capture_.open(source);
    } else {
      capture_.open(source, cv::CAP_GSTREAMER);
    }
  }

  [[nodiscard]] bool is_open() const { return capture_.isOpened(); }

  [[nodiscard]] int64_t stated_frames() const override {
    const double count = capture_.get(cv::CAP_PROP_FRAME_COUNT);
    return count > 0 && count < INT32_MAX ? static_cast<int64_t>(count) : 0;
  }

  [[nodiscard]] double frames_per_second() const override { return capture_.get(cv::CAP_PROP_FPS); }

  std::optional<vision::Pixels> NextFrame() override {
    if (!capture_.read(frame_) || frame_.empty()) return std::nullopt;
    return vision::Pixels{frame_.data,
                          frame_.cols,
                          frame_.rows,
                          frame_.channels(),
                          static_cast<int64_t>(frame_.step[0]),
                          static_cast<int>(8 * frame_.elemSize1())};
  }

  std::string TakeFault() override {
    const std::scoped_lock lock(fault_mutex);
    return std::exchange(fault, "");
  }

 private:
  cv::VideoCapture capture_;
  cv::Mat frame_;
};

class OpenCvWriter final : public VideoWriter {
 public:
  OpenCvWriter(const char* path, double frames_per_second, cv::Size size) {
    Quietly([&] {
      // This overload takes the size by reference. How a copy is passed differs between releases.
      writer_.open(path, cv::VideoWriter::fourcc('m', 'p', '4', 'v'), frames_per_second, size,
                   std::vector<int>());
    });
  }
  OpenCvWriter(const OpenCvWriter&) = delete;
  OpenCvWriter& operator=(const OpenCvWriter&) = delete;
  ~OpenCvWriter() override {
    Quietly([&] { writer_.release(); });
  }

  [[nodiscard]] bool is_open() const { return writer_.isOpened(); }

  void Write(const vision::Pixels& frame) override {
    Quietly([&] {
      writer_.write(cv::Mat(frame.height, frame.width, CV_8UC3, const_cast<uint8_t*>(frame.data),
                            frame.row_bytes));
    });
  }

 private:
  template <class Step>
  static void Quietly(const Step& step) {
    writing = true;
    step();
    writing = false;
  }

  cv::VideoWriter writer_;
};

}  // namespace

Video* dpuforge_open_video(const char* source, double seconds) {
  Listen();
  auto video = std::make_unique<OpenCvVideo>(source, static_cast<int>(1000 * seconds));
  Listen();
  video->TakeFault();
  return video->is_open() ? video.release() : nullptr;
}

VideoWriter* dpuforge_write_video(const char* path, double frames_per_second, int width,
                                  int height) {
  auto writer = std::make_unique<OpenCvWriter>(path, frames_per_second, cv::Size(width, height));
  Listen();
  return writer->is_open() ? writer.release() : nullptr;
}

}  // namespace dpuforge::cli
