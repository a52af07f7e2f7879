#include "cli/run/frames.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/run/signals.h"

namespace dpuforge::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMostMisses = 100;

// The video module links no OpenCV, and takes whichever release from 4.5 on the machine has. What
// it uses is the same in all of them.
void LoadOpenCv() {
  constexpr int kNewest = 420;
  std::vector<std::string> versions;
  for (int version = kNewest; version >= 405; --version)
    versions.push_back(std::to_string(version));
  versions.insert(versions.end(), {"4.5d", "4.5"});
  for (const std::string& version : versions) {
    if (dlopen(("libopencv_videoio.so." + version).c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr)
      return;
  }
  throw Error("this machine has no libopencv_videoio.so of a release from 4.5 on");
}

fs::file_type TypeOf(const std::string& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type();
}

// Cameras take passwords before the host and in the query, and pipelines as properties.
std::string WithoutSecrets(std::string source) {
  if (source.find(" ! ") != std::string::npos) return source.substr(0, source.find(' ')) + " ! ...";
  const size_t scheme = source.find("://");
  if (scheme == std::string::npos) return source;
  if (const size_t at = source.rfind('@'); at != std::string::npos && at > scheme)
    source.erase(scheme + 3, at - scheme - 2);
  return source.substr(0, source.find_first_of("?&;"));
}

}  // namespace

bool IsStream(const std::string& argument) {
  if (argument.starts_with("/dev/video")) return true;
  const fs::file_type type = TypeOf(argument);
  if (type == fs::file_type::fifo || type == fs::file_type::character) return true;
  return (type == fs::file_type::not_found || type == fs::file_type::none) &&
         (ParseNumber<uint8_t>(argument) || argument.find("://") != std::string::npos ||
          argument.find(" ! ") != std::string::npos);
}

bool IsVideoName(const std::string& path) {
  const std::vector<std::string_view> known =
      Split(".avi .h264 .h265 .m4v .mjpeg .mkv .mov .mp4 .mpeg .mpg .ts .webm .y4m", " ");
  return std::ranges::count(known, Extension(path)) > 0;
}

void* FindVideoFunction(const char* name, const std::string& failure) {
  try {
    LoadOpenCv();
    return FindInModule("video", name);
  } catch (const Error& error) {
    throw Error("{}: {}; it needs OpenCV's videoio (libopencv-videoio-dev)", failure, error.what());
  }
}

Frames::Frames(const std::string& argument, double seconds) : name_(argument) {
  const bool stream = IsStream(argument);
  const bool pipe = TypeOf(argument) == fs::file_type::fifo;
  std::string source =
      stream && !pipe && ParseNumber<uint8_t>(argument) ? "/dev/video" + argument : argument;
  if (stream) name_ = ValidUtf8(WithoutSecrets(source));
  std::error_code failure;
  // The decoder would take some names for addresses or pipelines.
  if (!stream || TypeOf(source) == fs::file_type::character)
    source = fs::canonical(source, failure);
  if (pipe) source = fs::absolute(source, failure);
  if (failure) throw Error("cannot read '{}': {}", name_, failure.message());
  const auto open = reinterpret_cast<decltype(&dpuforge_open_video)>(
      FindVideoFunction("dpuforge_open_video", fmt::format("cannot decode '{}'", name_)));
  video_.reset(open(source.c_str(), seconds));
  if (video_ == nullptr && stream)
    throw Error(
        "cannot open '{}'; check that the camera or server is there, and that no other program "
        "uses it",
        name_);
  if (video_ == nullptr)
    throw Error("'{}' is not a video, or it is damaged; convert it with ffmpeg", name_);
  stated_frames_ = pipe ? 0 : video_->stated_frames();
  frames_per_second_ = video_->frames_per_second();
  live_ = stream && stated_frames_ <= 1;
  may_end_ = !live_ || pipe || source.find(" ! ") != std::string::npos;
  if (live_) reader_ = std::thread([this] { KeepReading(); });
}

Frames::~Frames() {
  if (!live_) return;
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  reader_.join();
}

// A count that comes from a duration may be a little too high.
std::string Frames::WhyItEndsTooEarly() const {
  if (!may_end_)
    return fmt::format("'{}' was lost after {} frames; check the camera and its connection", name_,
                       read_);
  if (decoded_ == 0) return fmt::format("'{}' has no frames that can be decoded", name_);
  const bool exact = Extension(name_) == ".avi" || Extension(name_) == ".y4m";
  if (read_ + (exact ? 0 : 2 + stated_frames_ / 10) >= stated_frames_) return "";
  return fmt::format("'{}' ended after {} of its {} frames, so it is cut short; copy it again",
                     name_, read_, stated_frames_);
}

std::optional<Frame> Frames::Read() {
  while (!ended_ && !WasAskedToEnd()) {
    const std::optional<vision::Pixels> pixels = video_->NextFrame();
    const std::string fault = video_->TakeFault();
    misses_ = pixels ? 0 : misses_ + 1;
    if (pixels && fault.empty()) {
      ++decoded_;
      return Frame{read_++, vision::Image(*pixels)};
    }
    ended_ = !pixels && (fault.empty() || misses_ > kMostMisses);
    // A stream that is joined between two key frames has no whole picture at first.
    if (!ended_ && misses_ <= 1 && (!live_ || decoded_ > 0)) {
      const int64_t number = read_++;
      return Frame{number,
                   {},
                   fmt::format("'{}' is damaged at or near frame {} ({})", name_, number, fault)};
    }
    if (const std::string cause = ended_ && !WasAskedToEnd() ? WhyItEndsTooEarly() : "";
        !cause.empty())
      return Frame{read_, {}, cause};
  }
  return std::nullopt;
}

void Frames::KeepReading() {
  for (bool more = true; more; changed_.notify_all()) {
    std::optional<Frame> frame;
    try {
      frame = Read();
    } catch (const std::exception& error) {
      ended_ = true;
      frame = {read_, {}, fmt::format("'{}' was lost: {}", name_, error.what())};
    }
    std::unique_lock lock(mutex_);
    // A failure is never dropped, and nor is the frame before it.
    if (frame && newest_ && (!frame->failure.empty() || !newest_->failure.empty()))
      changed_.wait(lock, [&] { return !newest_ || closing_; });
    if (frame && newest_) ++dropped_;
    exhausted_ = !frame;
    more = frame && !closing_;
    if (frame) newest_ = std::move(frame);
  }
}

std::optional<Frame> Frames::Next() {
  if (!live_) return Read();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return newest_ || exhausted_; });
  if (newest_) newest_->dropped = dropped_;
  changed_.notify_all();
  return std::exchange(newest_, std::nullopt);
}

}  // namespace dpuforge::cli
