// The `vivado` backend: the kernel driver xlnx_dpu, for designs that have no xclbin.
#pragma once

#include <memory>

#include "runtime/device/device.h"

namespace dpuforge::runtime {

// Throws NoDevice if there is no /dev/dpu. The driver has a deadline of its own for a job, and
// takes no other.
[[nodiscard]] std::unique_ptr<Device> OpenVivadoDevice();

}  // namespace dpuforge::runtime
