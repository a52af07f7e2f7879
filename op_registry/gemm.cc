#include "op_registry/gemm.h"

#include <cblas.h>

#include <mutex>

namespace dpuforge {

void Gemm(int64_t rows, int64_t columns, int64_t depth, MatrixView a, MatrixView b, float* out,
          int64_t out_stride) {
  // Our pool splits the work, always in the same places, so results do not depend on threads.
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, 1);
  const auto narrow = [](int64_t value) { return static_cast<blasint>(value); };
  cblas_sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
              b.transposed ? CblasTrans : CblasNoTrans, narrow(rows), narrow(columns),
              narrow(depth), 1, a.data, narrow(a.stride), b.data, narrow(b.stride), 0, out,
              narrow(out_stride));
}

}  // namespace dpuforge
