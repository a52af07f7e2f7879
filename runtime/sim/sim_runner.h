// The `sim` backend: a DPU subgraph's machine code, on the simulator.
#pragma once

#include <memory>

#include "op_registry/model/compiled_model.h"
#include "runtime/dpu_runner.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

// Throws Error if the code is damaged, leaves its regions or has a race. Each run has new noise in
// the banks and in DDR, and a new order of the engines.
[[nodiscard]] std::unique_ptr<DpuRunner> MakeSimRunner(const DpuSubgraph& subgraph,
                                                       const kernels::KernelSet* set);

}  // namespace dpuforge::runtime
