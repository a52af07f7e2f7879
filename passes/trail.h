// Follows elements back through the ops that only move them.
#pragma once

#include <cstdint>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::passes {

// Where each element of a tensor lies in an earlier one.
class Trail {
 public:
  // It starts at `op`, transposed by `order`.
  Trail(xir::Op& op, const xir::Ints& order);

  // Goes back over one reshape, transpose or slice. False if the source is none of them.
  bool StepBack();
  // Goes back over an op that leaves each element of `input` in its place.
  void StepTo(xir::Op& input) { source_ = &input; }

  [[nodiscard]] xir::Op& source() const { return *source_; }
  [[nodiscard]] const std::vector<int32_t>& places() const { return places_; }

 private:
  xir::Op* source_;
  std::vector<int32_t> places_;
};

}  // namespace dpuforge::passes
