// A small run of the real loop behind each effort. The self-test times them on a board, and
// tools/scripts/a53-costs gives their instructions to LLVM's model of the Cortex-A53.
#pragma once

#include <functional>
#include <vector>

#include "op_registry/effort.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

struct Probe {
  Effort effort;
  double count;  // Of that effort, in one run.
  std::function<void()> run;
};

// Without a set, those that need one are left out.
[[nodiscard]] std::vector<Probe> Probes(const kernels::KernelSet* set);

}  // namespace dpuforge::runtime
