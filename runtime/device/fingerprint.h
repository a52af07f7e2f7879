// Whether code for one configuration of the DPU runs on another.
#pragma once

#include <string>

#include "dpu/instruction.h"
#include "runtime/device/core_queue.h"
#include "runtime/device/device.h"

namespace dpuforge::runtime {

// The cores that can run `program`, which is sound code for `wanted`. Throws Error if there are
// none; it names the cause, and the command that compiles `model_path` for this DPU.
//
// AMD's runtime demands equal fingerprints. We need the same size and banks, and of the rest only
// what the instructions use.
[[nodiscard]] CoreMask CoresFor(const dpu::Program& program, const dpu::Target& wanted,
                                const DeviceInfo& device, const std::string& model_path);

}  // namespace dpuforge::runtime
