// The `xrt` backend. It is a module, so that nothing else needs XRT's library.
#pragma once

#include "base/module.h"
#include "runtime/device/device.h"

namespace dpuforge::runtime {

enum class Packet : uint8_t { kPairs, kImage };

// The caller owns the result. Throws NoDevice if XRT finds no device, and otherwise Error.
DPUFORGE_MODULE_ENTRY Device* dpuforge_open_xrt(const char* xclbin, Packet packet);

}  // namespace dpuforge::runtime
