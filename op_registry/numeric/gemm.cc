#include "op_registry/numeric/gemm.h"

#include <cblas.h>
#include <sys/mman.h>

#include <atomic>
#include <mutex>
#include <new>

namespace dpuforge {
namespace {

std::atomic<int> running_calls = 0;
std::atomic<int> buffers = 0;

void TakeBuffer() {
  constexpr size_t kBufferBytes = size_t{130} << 20;
  void* room =
      mmap(nullptr, kBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) throw std::bad_alloc();
  munmap(room, kBufferBytes);
  // A small product would take none yet, but this call always does.
  const float one = 1;
  float value = 1;
  cblas_strsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, 1, 1, 1, &one, 1,
              &value, 1);
  ++buffers;
}

}  // namespace

// OpenBLAS keeps a buffer for each call that has run beside others, and if it cannot get one it
// tries for ever. So before one more call runs than ever did, this sees that there is room.
BlasCall::BlasCall() {
  // Our pool splits the work, always in the same places, so results do not depend on threads.
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, 1);
  if (++running_calls <= buffers) return;
  try {
    TakeBuffer();
  } catch (...) {
    --running_calls;
    throw;
  }
}

BlasCall::~BlasCall() { --running_calls; }

void Gemm(int64_t rows, int64_t columns, int64_t depth, MatrixView a, MatrixView b, float* out,
          int64_t out_stride) {
  const BlasCall call;
  const auto narrow = [](int64_t value) { return static_cast<blasint>(value); };
  cblas_sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
              b.transposed ? CblasTrans : CblasNoTrans, narrow(rows), narrow(columns),
              narrow(depth), 1, a.data, narrow(a.stride), b.data, narrow(b.stride), 0, out,
              narrow(out_stride));
}

}  // namespace dpuforge
