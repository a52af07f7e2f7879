// Whether code for one configuration of the DPU runs on another.
#pragma once

#include <string>

#include "runtime/device/core_queue.h"
#include "runtime/device/device.h"

namespace dpuforge::runtime {

// The cores that can run code for `wanted`. Throws Error if there are none; it names the fields
// that differ, and the command that compiles `model_path` for this DPU.
//
// AMD's runtime demands equal fingerprints. We also accept a core that differs only by having
// more optional features.
[[nodiscard]] CoreMask CoresFor(const dpu::Target& wanted, const DeviceInfo& device,
                                const std::string& model_path);

}  // namespace dpuforge::runtime
