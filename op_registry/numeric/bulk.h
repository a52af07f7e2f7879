// Vectorised loops over many values, which kernels share.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/thread_pool.h"

namespace dpuforge {

// Shares `count` items of `item_values` each among the threads. `body` gets the first of a chunk,
// and its size. The chunks do not depend on the number of threads.
void ForEachChunk(ThreadPool& pool, int64_t count, FunctionRef<void(int64_t, int64_t)> body,
                  int64_t item_values = 1);

// dpu::Requantize of each value. `out` may be `in`.
void RescaleValues(const int8_t* in, int64_t count, int shift, int8_t* out);

// `rows` runs of `length` elements. Steps are in elements.
struct Plane {
  struct Steps {
    int64_t row;
    int64_t element;
  };
  int64_t rows;
  int64_t length;
  Steps from;
  Steps to;
};

// Elements have 1, 2, 4 or 8 bytes.
void CopyPlane(const Plane& plane, int element_bytes, const void* from, void* to);

}  // namespace dpuforge
