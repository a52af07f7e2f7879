// The two matrix products of attention, on tensors that hold their heads side by side in the
// channels, as dense layers write and read them. With one head they are any product of two stacks.
//
// With `transpose_b`, [B, N, heads * K] and [B, M, heads * K] give [B, heads, N, M].
// Without it, [B, heads, N, K] and [B, K, heads * M] give [B, N, heads * M].
#pragma once

#include <cstdint>

#include "xir/graph.h"

namespace dpuforge {

struct HeadProduct {
  // Where the matrices of one tensor lie, in elements. Their stored rows are contiguous.
  struct Steps {
    int64_t sample;
    int64_t head;
    int64_t row;
  };

  int samples;
  int heads;
  int rows;
  int columns;
  int depth;
  bool transposes_b;  // A stored row of `b` is then a column of the product.
  Steps a;
  Steps b;
  Steps result;

  // Throws Error if the op's inputs do not fit each other.
  [[nodiscard]] static HeadProduct Of(const xir::Op& op);

  [[nodiscard]] xir::Shape shape() const;
  [[nodiscard]] int matrices() const { return samples * heads; }
  [[nodiscard]] int64_t First(const Steps& steps, int matrix) const {
    return matrix / heads * steps.sample + matrix % heads * steps.head;
  }
};

}  // namespace dpuforge
