#include "cli/run/feed.h"

#include <glog/logging.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "cli/data/pictures.h"

namespace dpuforge::cli {
namespace {

bool IsVideoName(const std::string& path) {
  const std::vector<std::string_view> known =
      Split(".avi .h264 .h265 .m4v .mjpeg .mkv .mov .mp4 .mpeg .mpg .ts .webm .y4m", " ");
  return std::ranges::count(known, Extension(path)) > 0;
}

std::unique_ptr<Video> OpenVideo(const std::string& path) {
  // The decoder would take some names for addresses or pipelines.
  std::error_code failure;
  const std::filesystem::path file = std::filesystem::canonical(path, failure);
  if (failure) throw Error("cannot read '{}': {}", path, failure.message());
  decltype(&dpuforge_open_video) open = nullptr;
  try {
    open = reinterpret_cast<decltype(open)>(FindInModule("video", "dpuforge_open_video"));
  } catch (const Error& error) {
    throw Error("cannot decode '{}': {}; it needs OpenCV's videoio (libopencv-videoio-dev)", path,
                error.what());
  }
  std::unique_ptr<Video> video(open(file.c_str()));
  if (video == nullptr)
    throw Error("'{}' is not a video, or it is damaged; convert it with ffmpeg", path);
  return video;
}

}  // namespace

Feed::Feed(std::span<const std::string> paths, const Session& session)
    : inputs_(session.signature().inputs) {
  const auto recorded = session.graph().attrs.Get<std::string>(kPreprocessingAttr, "");
  preprocessing_ = ChoosePreprocessing(session.signature(), recorded);
  bool has_pictures = std::ranges::any_of(paths, IsVideoName);
  if (has_pictures && inputs_.size() != 1) {
    throw UsageError("the model has {} inputs, and a video can feed only a model with one",
                     inputs_.size());
  }
  for (auto next = paths.begin(); next != paths.end();) {
    Source& source = sources_.emplace_back(Source{*next});
    if (IsVideoName(*next)) {
      expected_size_ += OpenVideo(*next++)->stated_frames();
      continue;
    }
    const auto first = std::exchange(next, std::find_if(next, paths.end(), IsVideoName));
    source.files = std::make_unique<Dataset>(std::vector(first, next), inputs_, preprocessing_);
    expected_size_ += source.files->size();
    has_pictures = has_pictures || source.files->has_pictures();
  }
  if (has_pictures && recorded.empty()) RequirePreprocessing();
  if (!has_pictures && IsNormalisingGiven()) {
    throw UsageError(
        "--mean, --std, --divisor and --bgr are for pictures, and arrays are used as they are; "
        "leave them out, and preprocess the arrays");
  }
}

std::optional<Feed::Claim> Feed::ClaimFrom(Source& source) const {
  if (source.failed) return std::nullopt;
  const size_t index = source.next++;
  if (const Dataset* files = source.files.get()) {
    if (index >= files->size()) return std::nullopt;
    return Claim{files->name(index), [files, index] { return files->Load(index); },
                 files->is_array(index)};
  }
  if (source.video == nullptr) source.video = OpenVideo(source.path);
  const std::optional<Pixels> frame = source.video->NextFrame();
  if (!frame) {
    const int64_t stated = std::exchange(source.video, nullptr)->stated_frames();
    if (index == 0) {
      source.failed = true;
      return Claim{ValidUtf8(source.path), [&source]() -> std::vector<Array> {
                     throw Error("'{}' has no frames that can be decoded", source.path);
                   }};
    }
    if (std::cmp_less(index, stated)) {
      LOG(WARNING) << "note: '" << Printable(source.path) << "' ended after " << index << " of its "
                   << stated << " frames; it may be cut short";
    }
    return std::nullopt;
  }
  std::vector<uint8_t> copy(frame->data, frame->data + frame->height * frame->row_bytes);
  return Claim{ValidUtf8(fmt::format("{}[{}]", source.path, index)),
               [this, pixels = *frame, copy = std::move(copy)]() mutable {
                 pixels.data = copy.data();
                 return std::vector{PictureToInput(pixels, inputs_[0], preprocessing_)};
               }};
}

std::optional<Feed::Sample> Feed::Next() {
  std::optional<Sample> sample = NextOrFailure();
  if (sample && !sample->failure.empty()) throw Error("{}", sample->failure);
  return sample;
}

std::optional<Feed::Sample> Feed::NextOrFailure() {
  std::unique_lock lock(mutex_);
  for (; current_ < sources_.size(); ++current_) {
    const std::optional<Claim> claim = ClaimFrom(sources_[current_]);
    if (!claim) continue;
    Sample sample = {count_++, claim->name, {}, {}};
    if (!claim->in_order) lock.unlock();
    try {
      sample.inputs = claim->load();
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      sample.failure = error.what();
    }
    return sample;
  }
  return std::nullopt;
}

}  // namespace dpuforge::cli
