// The `host` backend: a DPU subgraph's operators, computed exactly by the CPU.
#pragma once

#include <memory>

#include "op_registry/compiled_model.h"
#include "runtime/dpu_runner.h"

namespace dpuforge::runtime {

enum class Kernels : uint8_t { kFastest, kPlain };

// A step with the fastest exact kernel that this processor can run, or with the plain one.
[[nodiscard]] Step HostStep(const xir::Op& op, Kernels kernels, ThreadPool& pool);

// The subgraph's constants must have been recovered.
[[nodiscard]] std::unique_ptr<DpuRunner> MakeHostRunner(const DpuSubgraph& subgraph,
                                                        Kernels kernels, ThreadPool& pool);

}  // namespace dpuforge::runtime
