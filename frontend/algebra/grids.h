// Values on another quantizer's grid: (level - zero) * step.
#pragma once

#include "frontend/algebra/value.h"

namespace dpuforge::frontend {

// `x` rounded to the grid, between the levels `low` and `high`.
Value FakeQuantize(const Value& x, const Value& step, const Value& zero, double low, double high);

// The levels of `x`, as integers of `type`.
Value ToLevels(const Value& x, const Value& step, const Value& zero, double low, double high,
               xir::DataType type);

// Straight after `ToLevels` on the same grid, the two become one `fake-quantize`, in which the
// quantizer finds the scale.
Value FromLevels(const Value& levels, const Value& step, const Value& zero);

}  // namespace dpuforge::frontend
