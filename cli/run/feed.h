// The runner's samples, in order: those of files and folders, and the frames of videos and streams.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/run/frames.h"
#include "data/dataset.h"
#include "runtime/session.h"

namespace dpuforge::cli {

class Feed {
 public:
  // Where a sample comes from.
  struct Origin {
    std::string name;
    std::string file = {};  // Within the folder that was given, or else its bare name.
    // Of a frame:
    std::optional<int64_t> frame = std::nullopt;
    size_t source = 0;  // Which of the inputs.
    double frames_per_second = 0;
    int64_t dropped = 0;
  };

  struct Sample : data::Dataset::Sample {
    size_t index = 0;
    Origin origin;
    std::string failure;  // Why it has no inputs.
  };

  // `paths` are as for a Dataset or, if the model has one input, videos or one stream. Pictures are
  // prepared as the model records, unless flags say otherwise. The session must outlive the feed.
  Feed(std::span<const std::string> paths, const Session& session,
       data::Dataset::Form form = data::Dataset::Form::kAsGiven);

  // A video's length is an estimate.
  [[nodiscard]] size_t expected_size() const { return expected_size_; }
  [[nodiscard]] bool is_stream() const { return is_stream_; }
  // Those that it finds inside folders.
  [[nodiscard]] std::vector<std::string> files() const;

  // Nothing at the end. Threads may call it together, and then prepare their samples side by side.
  std::optional<Sample> Next();
  // The same, but a sample that cannot be read is returned, and not thrown.
  std::optional<Sample> NextOrFailure();

 private:
  struct Source {
    std::string path;
    std::unique_ptr<data::Dataset> files = nullptr;
    std::unique_ptr<Frames> frames = nullptr;  // Open only while it is being read.
    size_t next = 0;
  };
  struct Claim {
    Origin origin;
    std::function<data::Dataset::Sample()> load;
    bool in_order = false;
  };

  [[nodiscard]] std::optional<Claim> ClaimFrom(Source& source) const;

  const std::vector<Port>& inputs_;
  vision::Preprocessing preprocessing_;
  data::Dataset::Form form_;
  double timeout_seconds_;
  std::vector<Source> sources_;
  size_t expected_size_ = 0;
  bool is_stream_;
  std::mutex mutex_;
  size_t current_ = 0;
  size_t count_ = 0;
};

}  // namespace dpuforge::cli
