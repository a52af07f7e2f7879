// The `host` backend: a DPU subgraph's operators, computed exactly by the CPU.
#pragma once

#include <memory>

#include "op_registry/model/compiled_model.h"
#include "runtime/dpu_runner.h"
#include "runtime/host/fusion.h"

namespace dpuforge::runtime {

[[nodiscard]] Step HostStep(const FusedOp& fused, ThreadPool& pool);

// `ops` are the subgraph's, fused after its constants were recovered.
[[nodiscard]] std::unique_ptr<DpuRunner> MakeHostRunner(const DpuSubgraph& subgraph,
                                                        std::span<const FusedOp> ops,
                                                        ThreadPool& pool);

}  // namespace dpuforge::runtime
