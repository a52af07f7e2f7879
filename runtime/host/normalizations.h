// Lays the int8 softmax, LayerNorm and GroupNorm out for the kernels.
#pragma once

#include "op_registry/op_def.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

// Empty for one with a mask.
[[nodiscard]] Kernel FastSoftmax(const xir::Op& op, const kernels::KernelSet& set);

// Empty for an op whose floats could overflow, and for very wide pixels.
[[nodiscard]] Kernel FastNorm(const xir::Op& op, const kernels::KernelSet& set);

}  // namespace dpuforge::runtime
