// Whether code for one configuration of the DPU runs on another.
#pragma once

#include <string>

#include "runtime/device/device.h"
#include "runtime/slots.h"

namespace dpuforge::runtime {

// The cores that can run code for `wanted`. Throws Error if there are none; it names the fields
// that differ, and the command that compiles `model_path` for this DPU.
//
// AMD's runtime demands equal fingerprints. We also accept a core that differs only by having
// more optional features.
[[nodiscard]] Slots::Mask CoresFor(const dpu::Target& wanted, const DeviceInfo& device,
                                   const std::string& model_path);

}  // namespace dpuforge::runtime
