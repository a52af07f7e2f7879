// The most that a model may hold, in any format. Sizes of tensors are in xir/tensor.h.
#pragma once

#include <cstdint>

namespace dpuforge::xir {

inline constexpr int64_t kMaxOps = 1'000'000;  // Constants count too.

// Throws Error if `count` is past that.
void CheckOpCount(int64_t count);

}  // namespace dpuforge::xir
