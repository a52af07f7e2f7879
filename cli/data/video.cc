#include "cli/data/video.h"

#include <memory>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/videoio.hpp>

namespace dpuforge::cli {
namespace {

class OpenCvVideo final : public Video {
 public:
  explicit OpenCvVideo(const char* path) : capture_(path) {}

  [[nodiscard]] bool is_open() const { return capture_.isOpened(); }

  [[nodiscard]] int64_t stated_frames() const override {
    const double count = capture_.get(cv::CAP_PROP_FRAME_COUNT);
    return count > 0 && count < INT32_MAX ? static_cast<int64_t>(count) : 0;
  }

  std::optional<Pixels> NextFrame() override {
    if (!capture_.read(frame_) || frame_.empty()) return std::nullopt;
    return Pixels{frame_.data, frame_.cols, frame_.rows, frame_.channels(),
                  static_cast<int64_t>(frame_.step[0])};
  }

 private:
  cv::VideoCapture capture_;
  cv::Mat frame_;
};

}  // namespace

Video* dpuforge_open_video(const char* path) {
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  auto video = std::make_unique<OpenCvVideo>(path);
  return video->is_open() ? video.release() : nullptr;
}

}  // namespace dpuforge::cli
