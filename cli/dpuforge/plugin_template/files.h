// The project that `dpuforge new-op` writes. The build embeds the files of this folder.
#pragma once

#include <string>
#include <vector>

namespace dpuforge::cli {

struct ProjectFile {
  std::string path;
  std::string text;  // With words between @ signs to fill in.
};

[[nodiscard]] std::vector<ProjectFile> PluginTemplate();

}  // namespace dpuforge::cli
