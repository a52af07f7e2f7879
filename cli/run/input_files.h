// Keeps the runner from writing over what it reads.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace dpuforge::cli {

class InputFiles {
 public:
  explicit InputFiles(std::span<const std::string> paths);

  // Throws UsageError if `output` is one of them, by whatever name. `flag` has chosen its folder.
  void RequireOther(const std::string& output, std::string_view flag) const;

 private:
  std::set<std::pair<uint64_t, uint64_t>> files_;  // By device and inode.
};

}  // namespace dpuforge::cli
