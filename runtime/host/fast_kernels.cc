#include "runtime/host/fast_kernels.h"

#include "op_registry/window.h"
#include "runtime/host/avx2.h"

namespace dpuforge::runtime {

#ifdef __x86_64__

std::string_view FastKernelSet() { return __builtin_cpu_supports("avx2") ? "avx2" : "plain"; }

Kernel FastKernel(const xir::Op& op) {
  if (FastKernelSet() != "avx2" || op.data_type() != xir::kFixed8) return {};
  if (IsConvolution(op)) return avx2::Convolution(op);
  if (op.type() == "eltwise-fix") return avx2::Eltwise(op);
  if (op.type() == "pool-fix") return avx2::MaxPool(op);
  return {};
}

#else

std::string_view FastKernelSet() { return "plain"; }
Kernel FastKernel(const xir::Op& /*op*/) { return {}; }

#endif

}  // namespace dpuforge::runtime
