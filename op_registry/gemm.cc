#include "op_registry/gemm.h"

#include <cblas.h>

#include <array>
#include <mutex>
#include <numeric>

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

double Dot(const float* a, const float* b, int64_t count) {
  constexpr int64_t kLanes = 8;  // Independent sums, which the compiler can vectorise.
  std::array<double, kLanes> sums = {};
  const int64_t whole = count - count % kLanes;
  for (int64_t i = 0; i < whole; i += kLanes) {
    for (int64_t k = 0; k < kLanes; ++k) sums[k] += double{a[i + k]} * b[i + k];
  }
  for (int64_t i = whole; i < count; ++i) sums[0] += double{a[i]} * b[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace dpuforge
