// The runner's samples, in order: those of files and folders, and the frames of videos.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/data/dataset.h"
#include "cli/data/video.h"
#include "runtime/session.h"

namespace dpuforge::cli {

class Feed {
 public:
  struct Sample {
    size_t index;
    std::string name;
    std::vector<Array> inputs;
    std::string failure;  // Why it has no inputs.
  };

  // `paths` are as for a Dataset, or videos if the model has one input. Pictures are prepared as
  // the model records, unless flags say otherwise. The session must outlive the feed.
  Feed(std::span<const std::string> paths, const Session& session);

  // A video's length is an estimate.
  [[nodiscard]] size_t expected_size() const { return expected_size_; }

  // Nothing at the end. Threads may call it together, and then prepare their samples side by side.
  std::optional<Sample> Next();
  // The same, but a sample that cannot be read is returned, and not thrown.
  std::optional<Sample> NextOrFailure();

 private:
  struct Source {
    std::string path;
    std::unique_ptr<Dataset> files = nullptr;
    std::unique_ptr<Video> video = nullptr;  // Open only while it is being read.
    size_t next = 0;
    bool failed = false;
  };
  struct Claim {
    std::string name;
    std::function<std::vector<Array>()> load;
    bool in_order = false;
  };

  [[nodiscard]] std::optional<Claim> ClaimFrom(Source& source) const;

  const std::vector<Port>& inputs_;
  Preprocessing preprocessing_;
  std::vector<Source> sources_;
  size_t expected_size_ = 0;
  std::mutex mutex_;
  size_t current_ = 0;
  size_t count_ = 0;
};

}  // namespace dpuforge::cli
