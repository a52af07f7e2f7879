#pragma once

#include <cstdint>

namespace dpuforge {

// A thread holds one while it calls OpenBLAS, which then computes on that thread alone. Throws
// std::bad_alloc if OpenBLAS would have no memory to work in.
class BlasCall {
 public:
  BlasCall();
  BlasCall(const BlasCall&) = delete;
  BlasCall& operator=(const BlasCall&) = delete;
  ~BlasCall();
};

// A row-major matrix; `stride` is the distance between its stored rows.
struct MatrixView {
  const float* data;
  int64_t stride;
  bool transposed = false;
};

// Writes the [rows][columns] product of `a` and `b`, on the calling thread.
void Gemm(int64_t rows, int64_t columns, int64_t depth, MatrixView a, MatrixView b, float* out,
          int64_t out_stride);

}  // namespace dpuforge
