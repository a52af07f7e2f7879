// An xclbin, the file that describes a design to XRT.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "runtime/device/device.h"

namespace dpuforge::runtime {

using DesignId = std::array<unsigned char, 16>;

struct Xclbin {
  std::string path;
  std::string bytes;
  DesignId id = {};
  bool is_flat = false;  // Loading it programs no logic, so that must be there already.
  int bank = 0;          // Of memory.
  std::vector<CoreInfo> cores = {};
};

// Throws Error if the file is damaged, or has no DPU.
[[nodiscard]] Xclbin ReadXclbin(const std::string& path);

// Reading a register that the logic lacks may freeze the board. So this throws Error if the xclbin
// is flat and is known not to be the loaded design: by the id that XRT has, or if that is all
// zeros, by the file of the app that `xmutil` has loaded, unless its path is empty.
void RequireLoaded(const Xclbin& xclbin, const DesignId& in_xrt, const std::string& app_path);

}  // namespace dpuforge::runtime
