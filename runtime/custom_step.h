// Runs a custom operator.
#pragma once

#include "runtime/executor.h"

namespace dpuforge::runtime {

[[nodiscard]] bool HasCustomKernel(const xir::Op& op);

// One evaluation for all the `ResultOps` of a call that has a kernel.
[[nodiscard]] Step CustomStep(const std::vector<const xir::Op*>& results);

}  // namespace dpuforge::runtime
