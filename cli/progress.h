#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace dpuforge::cli {

// A bar on standard error, if that is a terminal. It is wiped when the work ends.
class Progress {
 public:
  Progress(std::string label, size_t total) : label_(std::move(label)), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) (void)std::fputs("\r\033[K", stderr);
  }

  void Show(size_t done) const {
    constexpr size_t kWidth = 30;
    if (shown_)
      fmt::print(stderr, "\r{} [{:<{}}] {}/{}", label_, std::string(done * kWidth / total_, '#'),
                 kWidth, done, total_);
  }

 private:
  std::string label_;
  size_t total_;
  bool shown_ = isatty(STDERR_FILENO) == 1;
};

}  // namespace dpuforge::cli
