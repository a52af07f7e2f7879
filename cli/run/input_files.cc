#include "cli/run/input_files.h"

#include <sys/stat.h>

#include "base/error.h"

namespace dpuforge::cli {

InputFiles::InputFiles(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    if (struct stat file = {}; stat(path.c_str(), &file) == 0)
      files_.emplace(file.st_dev, file.st_ino);
  }
}

void InputFiles::RequireOther(const std::string& output, std::string_view flag) const {
  if (struct stat file = {};
      stat(output.c_str(), &file) == 0 && files_.contains({file.st_dev, file.st_ino}))
    throw UsageError("--{} would replace the input '{}'; name another folder", flag, output);
}

}  // namespace dpuforge::cli
