// The int8 operators that only move elements, as block copies. Their plain kernel and the compiler
// both work from these.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xir/graph.h"

namespace dpuforge {

// `count` indices of the input, and where they go in the result.
struct AxisMove {
  int count = 1;
  int from = 0;
  int from_step = 1;  // It may be negative.
  int to = 0;
  int to_step = 1;
};

using Move = std::vector<AxisMove>;  // One for each axis of the input.

struct Moves {
  xir::Shape shape;  // Of the result, before a slice drops any axis.
  std::vector<Move> blocks;
  std::optional<int8_t> fill = std::nullopt;  // Of the elements that no block writes.
};

// Float or fixed-point.
[[nodiscard]] bool IsSlice(const xir::Op& op);

// Also of the float `strided_slice`, `pad` and `pixel-shuffle`. Throws Error if the attributes do
// not fit the input.
[[nodiscard]] Moves MovesOf(const xir::Op& op);

}  // namespace dpuforge
