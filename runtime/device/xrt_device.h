// The `xrt` backend, for designs of the Vitis flow.
#pragma once

#include "runtime/device/device.h"

namespace dpuforge::runtime {

enum class Packet : uint8_t { kPairs, kImage };

// `app_path` is the xclbin of the app that `xmutil` has loaded, or empty. Throws NoDevice if there
// is no XRT or it finds no device, and otherwise Error.
[[nodiscard]] std::unique_ptr<Device> OpenXrtDevice(const std::string& xclbin_path,
                                                    const std::string& app_path, Packet packet);

}  // namespace dpuforge::runtime
