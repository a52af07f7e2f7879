// Lays the product of two activations out for the kernels of convolutions.
#pragma once

#include "op_registry/op_def.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

// Of a `head-matmul-fix`, or empty. `non_negative` promises that of its first factor's values.
[[nodiscard]] Kernel FastHeadProduct(const xir::Op& op, const kernels::KernelSet& set,
                                     bool non_negative);

}  // namespace dpuforge::runtime
