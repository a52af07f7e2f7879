// What is known before a model runs of the small integer tensors that give sizes.
#pragma once

#include <vector>

#include "xir/graph.h"

namespace dpuforge::frontend {

struct Interval {
  double low;  // Either may be infinite.
  double high;
};

struct Limits {
  std::vector<Interval> elements;  // Empty for a tensor that is large or holds floats.
  bool follows_count = false;      // Whether it is computed from a size that depends on the data.
};

[[nodiscard]] Limits LimitsOf(const xir::Op& op);

}  // namespace dpuforge::frontend
