#include "cli/run/feed.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "cli/common/model_flags.h"
#include "cli/run/signals.h"

namespace dpuforge::cli {

using data::Dataset;

Feed::Feed(std::span<const std::string> paths, const Session& session, Dataset::Form form)
    : inputs_(session.signature().inputs),
      preprocessing_(ChoosePreprocessing(session.graph())),
      form_(form),
      timeout_seconds_(session.options().timeout_seconds),
      is_stream_(std::ranges::any_of(paths, IsStream)) {
  if (is_stream_ && paths.size() > 1)
    throw UsageError("a camera or a stream must be the only input");
  bool has_pictures = is_stream_ || std::ranges::any_of(paths, IsVideoName);
  if (has_pictures && inputs_.size() != 1) {
    throw UsageError("the model has {} inputs, and a video can feed only a model with one",
                     inputs_.size());
  }
  for (auto next = paths.begin(); next != paths.end();) {
    Source& source = sources_.emplace_back(Source{*next});
    if (is_stream_ || IsVideoName(*next)) {
      if (!is_stream_) expected_size_ += Frames(*next, timeout_seconds_).stated_frames();
      ++next;
      continue;
    }
    const auto first = std::exchange(next, std::find_if(next, paths.end(), IsVideoName));
    source.files = std::make_unique<Dataset>(std::vector(first, next), inputs_, preprocessing_);
    expected_size_ += source.files->size();
    has_pictures = has_pictures || source.files->has_pictures();
  }
  if (has_pictures && !vision::Preprocessing::Of(session.graph())) RequirePreprocessing();
  if (!has_pictures && IsNormalisingGiven()) {
    throw UsageError(
        "--mean, --std, --divisor and --bgr are for pictures, and arrays are used as they are; "
        "leave them out, and preprocess the arrays");
  }
  if (is_stream_) sources_[0].frames = std::make_unique<Frames>(paths[0], timeout_seconds_);
}

std::vector<std::string> Feed::files() const {
  std::vector<std::string> paths;
  for (const Source& source : sources_) {
    for (size_t i = 0; source.files != nullptr && i < source.files->size(); ++i)
      paths.push_back(source.files->path(i));
  }
  return paths;
}

std::optional<Feed::Claim> Feed::ClaimFrom(Source& source) const {
  if (const Dataset* files = source.files.get()) {
    const size_t index = source.next++;
    if (index >= files->size() || WasAskedToEnd()) return std::nullopt;
    return Claim{{files->name(index), files->relative_path(index)},
                 [this, files, index] { return files->Load(index, form_); },
                 files->is_array(index)};
  }
  if (source.frames == nullptr)
    source.frames = std::make_unique<Frames>(source.path, timeout_seconds_);
  std::optional<Frame> frame = source.frames->Next();
  if (!frame) {
    source.frames.reset();
    return std::nullopt;
  }
  const std::string& name = source.frames->name();
  const Origin origin = {ValidUtf8(fmt::format("{}[{}]", name, frame->number)),
                         is_stream_ ? "stream" : name.substr(name.rfind('/') + 1),
                         frame->number,
                         current_,
                         source.frames->frames_per_second(),
                         frame->dropped};
  return Claim{origin, [this, frame = std::move(*frame)]() mutable {
                 if (!frame.failure.empty()) throw Error("{}", frame.failure);
                 return Dataset::FromPicture(std::move(frame.image), inputs_[0], preprocessing_,
                                             form_);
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
    Sample sample = {{}, count_++, claim->origin, {}};
    if (!claim->in_order) lock.unlock();
    try {
      static_cast<Dataset::Sample&>(sample) = claim->load();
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
