#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>

#include "base/interrupt.h"

namespace dpuforge::cli {

// A bar on standard error, if that is a terminal. It is wiped when the work ends.
class Progress {
 public:
  Progress(std::string label, size_t total) : label_(std::move(label)), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) Draw("\r\033[K");
  }

  void Show(size_t done) const {
    constexpr size_t kWidth = 30;
    const size_t total = std::max({total_, done, size_t{1}});  // It may have been an estimate.
    if (shown_)
      Draw(fmt::format("\r{} [{:<{}}] {}/{}", label_, std::string(done * kWidth / total, '#'),
                       kWidth, done, total)
               .c_str());
  }

 private:
  // Past `stderr`, which lets no control character through.
  static void Draw(const char* text) { (void)dprintf(STDERR_FILENO, "%s", text); }

  std::string label_;
  size_t total_;
  bool shown_ = isatty(STDERR_FILENO) == 1;
};

// Such a bar, from when it is first told of progress until it is destroyed.
inline ProgressReport Shown(const std::string& activity) {
  return [activity, bar = std::shared_ptr<Progress>()](size_t done, size_t total) mutable {
    if (bar == nullptr) bar = std::make_shared<Progress>(activity, total);
    bar->Show(done);
  };
}

}  // namespace dpuforge::cli
