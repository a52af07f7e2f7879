// The AVX2 kernels. Each maker returns an empty kernel for an op that it cannot compute exactly.
//
// Only functions marked DPUFORGE_AVX2 hold such instructions, so these files need no compiler
// flag, and nothing from them can run on another processor by accident.
#pragma once

#include "op_registry/op_def.h"

#define DPUFORGE_AVX2 __attribute__((target("avx2")))

namespace dpuforge::runtime::avx2 {

[[nodiscard]] Kernel Convolution(const xir::Op& op);
[[nodiscard]] Kernel Eltwise(const xir::Op& op);
[[nodiscard]] Kernel MaxPool(const xir::Op& op);

}  // namespace dpuforge::runtime::avx2
