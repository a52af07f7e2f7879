// The pictures and videos of --draw.
#pragma once

#include <filesystem>
#include <set>

#include "cli/run/feed.h"
#include "cli/run/input_files.h"

namespace dpuforge::cli {

// A picture is ready as its file's bytes, and a frame as pixels.
struct Drawing {
  // Any thread may make one.
  Drawing(const Feed::Sample& sample, const Prediction& prediction);

  std::string encoded;
  vision::Image frame;
};

class Drawings {
 public:
  // Throws UsageError if `folder` is that of one of the `inputs`. `files` must outlive it.
  Drawings(const std::string& folder, std::span<const std::string> inputs, const InputFiles& files);

  // In the order of the samples. Throws Error if the disk is full, or an input is in the way.
  void Add(const Feed::Origin& origin, const Drawing& drawing);

  // A video grows as NAME.partial.mp4. This closes it, so that it plays, and gives it its name if
  // it is `complete`. Returns the paths of all videos.
  std::vector<std::string> Finish(bool complete);
  [[nodiscard]] size_t pictures() const { return pictures_; }

 private:
  [[nodiscard]] std::filesystem::path FreePath(std::filesystem::path name);
  void Open(const Feed::Origin& origin, const vision::Image& frame);
  void RequireRoom(const vision::Image& frame) const;

  std::filesystem::path folder_;
  const InputFiles& inputs_;
  std::set<std::filesystem::path> taken_;
  size_t pictures_ = 0;
  std::vector<std::string> videos_;

  std::unique_ptr<VideoWriter> writer_;
  std::string path_;
  std::string draft_;
  std::tuple<size_t, int, int> stream_;  // The source, and the size of its frames.
  int64_t frames_ = 0;
};

}  // namespace dpuforge::cli
