#include "cli/run/drawings.h"

#include <sys/resource.h>

#include "base/file.h"
#include "data/encode.h"
#include "vision/drawing.h"

namespace dpuforge::cli {
namespace {

namespace fs = std::filesystem;

constexpr double kUsualRate = 30;

std::string PictureName(const std::string& file) {
  return data::IsJpegName(file) || Extension(file) == ".png" ? file : file + ".png";
}

}  // namespace

Drawing::Drawing(const Feed::Sample& sample, const Prediction& prediction) {
  if (sample.picture.bytes.empty())
    throw UsageError("--draw needs pictures or videos, and '{}' is an array", sample.origin.name);
  frame = vision::Draw(sample.picture.pixels(), prediction);
  if (!sample.origin.frame)
    encoded = data::EncodePicture(std::exchange(frame, {}), sample.origin.file);
}

Drawings::Drawings(const std::string& folder, std::span<const std::string> inputs,
                   const InputFiles& files)
    : folder_(folder), inputs_(files) {
  for (const std::string& input : inputs) {
    std::error_code failure;
    const fs::path place = fs::is_directory(input, failure)
                               ? fs::path(input)
                               : fs::absolute(input, failure).parent_path();
    if (!IsStream(input) && fs::equivalent(place, folder_, failure))
      throw UsageError("--draw={} would replace '{}' with its drawing; name another folder", folder,
                       input);
  }
}

fs::path Drawings::FreePath(fs::path name) {
  const fs::path wanted = name;
  for (int number = 2; !taken_.insert(name).second; ++number)
    name.replace_filename(
        fmt::format("{}-{}{}", wanted.stem().string(), number, wanted.extension().string()));
  inputs_.RequireOther(folder_ / name, "draw");
  return folder_ / name;
}

void Drawings::Open(const Feed::Origin& origin, const vision::Image& frame) {
  path_ = FreePath(fs::path(origin.file).replace_extension(".mp4"));
  draft_ = fs::path(path_).replace_extension(".partial.mp4");
  inputs_.RequireOther(draft_, "draw");
  stream_ = {origin.source, frame.width, frame.height};
  frames_ = 0;
  const auto open = reinterpret_cast<decltype(&dpuforge_write_video)>(
      FindVideoFunction("dpuforge_write_video", fmt::format("cannot write '{}'", path_)));
  std::error_code failure;
  fs::create_directories(folder_, failure);
  if (failure) throw Error("cannot write '{}': {}", path_, failure.message());
  fs::remove(draft_, failure);
  RequireRoom(frame);
  const double rate = origin.frames_per_second >= 0.1 && origin.frames_per_second <= 1000
                          ? origin.frames_per_second
                          : kUsualRate;
  writer_.reset(open(fs::absolute(draft_).c_str(), rate, frame.width, frame.height));
  if (writer_ == nullptr)
    throw Error("cannot write '{}': the folder is not writable, or MP4 cannot hold {}x{} pixels",
                path_, frame.width, frame.height);
}

// An MP4 file plays only once its index is written at the end, so there must always be room for
// that, and for what the encoder still holds.
void Drawings::RequireRoom(const vision::Image& frame) const {
  const uintmax_t needed = frame.bytes.size() + 64 * frames_ + (300 << 10);
  std::error_code failure;
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  const uintmax_t size = frames_ > 0 ? fs::file_size(draft_, failure) : 0;
  if (fs::space(folder_, failure).available >= needed && size + needed <= limit.rlim_cur) return;
  throw Error("cannot write '{}': the disk is full, or the file may grow no more{}", path_,
              frames_ > 0 ? fmt::format("; '{}' has the first {} frames", draft_, frames_) : "");
}

void Drawings::Add(const Feed::Origin& origin, const Drawing& drawing) {
  if (!origin.frame) {
    WriteFileAtomically(FreePath(PictureName(origin.file)), drawing.encoded);
    ++pictures_;
    return;
  }
  const vision::Image& frame = drawing.frame;
  if (stream_ != std::tuple(origin.source, frame.width, frame.height)) Finish(true);
  if (writer_ == nullptr) Open(origin, frame);
  RequireRoom(frame);
  writer_->Write(frame.pixels());
  ++frames_;
}

std::vector<std::string> Drawings::Finish(bool complete) {
  if (std::exchange(writer_, nullptr) == nullptr) return videos_;
  std::error_code failure;
  if (complete) fs::rename(draft_, path_, failure);
  if (failure)
    throw Error("cannot write '{}': {}; the video is in '{}'", path_, failure.message(), draft_);
  videos_.push_back(complete ? path_ : draft_);
  return videos_;
}

}  // namespace dpuforge::cli
