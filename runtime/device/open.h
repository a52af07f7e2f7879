// Finds the DPU of this machine.
#pragma once

#include <memory>
#include <string>

#include "runtime/device/device.h"

namespace dpuforge::runtime {

struct DeviceChoice {
  std::string backend = "auto";  // Or "xrt" or "vivado".
  // Empty for where AMD's runtime looks: $XLNX_VART_FIRMWARE, /etc/vart.conf, /usr/lib/dpu.xclbin.
  std::string xclbin = {};
  // How XRT is told a job: "pairs" of register and value, as AMD's runtime does it, or an "image"
  // of all the registers.
  std::string packet = "pairs";

  auto operator<=>(const DeviceChoice&) const = default;
};

// Like AMD's runtime, "auto" takes /dev/dpu if it exists. XRT's library is not loaded unless there
// is an xclbin. Throws NoDevice if there is no DPU, and Error if there is one that does not work.
// A design on this machine, or a device of XRT's driver, counts as a DPU.
[[nodiscard]] std::unique_ptr<Device> OpenDevice(const DeviceChoice& choice);

}  // namespace dpuforge::runtime
