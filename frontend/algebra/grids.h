// Values on another quantizer's grid: (level - zero) * step.
#pragma once

#include "frontend/algebra/value.h"
#include "op_registry/model/signature.h"

namespace dpuforge::frontend {

// `x` rounded to the grid, between the levels `low` and `high`.
Value FakeQuantize(const Value& x, const Value& step, const Value& zero, double low, double high);
// The same between the ends of an integer type.
Value FakeQuantize(const Value& x, const Value& step, const Value& zero, xir::DataType type);

// The levels of `x`, as integers of `type`.
Value ToLevels(const Value& x, const Value& step, const Value& zero, double low, double high,
               xir::DataType type);
Value ToLevels(const Value& x, const Value& step, const Value& zero, xir::DataType type);

// After `ToLevels` on the same grid, the two become one `fake-quantize`, in which the quantizer
// finds the scale. Operators that only move or pick levels may lie between them.
Value FromLevels(const Value& levels, const Value& step, const Value& zero);

// What levels stand for, if they come from `ToLevels` with one step and zero point for all.
struct Reals {
  Value values;
  Value step;
  Value zero;
};
[[nodiscard]] std::optional<Reals> RealsOf(const Value& levels);

// As a port's, if both are constants that one can have.
[[nodiscard]] std::optional<Levels> AsLevels(const Value& step, const Value& zero,
                                             xir::DataType type);

// Gives an input that only `FromLevels` reads its grid, and real values. The model must be whole.
void LiftQuantizedInputs(xir::Graph& graph);

// Notes that the integers `sums` are `reals` divided by `step`.
void NoteSums(const Value& sums, const Value& reals, const Value& step);
// `sums` times `factor`, from those reals, if the factor is that step times a constant.
[[nodiscard]] OptionalValue RescaledSums(const Value& sums, const Value& factor);

}  // namespace dpuforge::frontend
