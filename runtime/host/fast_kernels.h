// Tuned twins of the plain int8 kernels. They give the same bytes.
#pragma once

#include <string_view>

#include "op_registry/op_def.h"

namespace dpuforge::runtime {

// Empty if this processor has none for the op, or the op's numbers could overflow it.
[[nodiscard]] Kernel FastKernel(const xir::Op& op);

// "avx2", or "plain" on a processor that has no tuned kernels.
[[nodiscard]] std::string_view FastKernelSet();

}  // namespace dpuforge::runtime
