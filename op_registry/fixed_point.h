// The shifts that a `-fix` op's positions imply. The plain kernels, the fast ones and the compiler
// all take them from here.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dpu/arithmetic.h"
#include "xir/graph.h"

namespace dpuforge {

inline constexpr int kMaxPosition = 120;  // In either direction; 2^position then fits a float.

// Of a fixed-point tensor, or of the result of a `fix` op.
[[nodiscard]] int PositionOf(const xir::Op& op);

// The attributes of a `fix`, `float2fix` or `fix2float` op, and of a fixed-point tensor.
[[nodiscard]] xir::Attrs FixAttrs(int position);

// From the `nonlinear` attribute, and back.
[[nodiscard]] dpu::Activation ActivationOf(const xir::Op& op);
void SetActivation(xir::Attrs& attrs, dpu::Activation activation);

struct ConvArithmetic {
  dpu::OutputStage stage;
  // A bias finer than the accumulator loses this many bits, rounding down, before it is added.
  int dropped_bias_bits = 0;

  [[nodiscard]] int8_t StoredBias(int8_t bias) const {
    return static_cast<int8_t>(bias >> dropped_bias_bits);
  }
};
[[nodiscard]] ConvArithmetic ConvArithmeticOf(const xir::Op& op);

// The bias as the DPU holds it: one value per output channel, zeros if the op has none.
[[nodiscard]] std::vector<int8_t> StoredBiases(const xir::Op& op);

struct PoolArithmetic {
  bool average;
  int multiplier;
  int shift;  // To the right.
};
[[nodiscard]] PoolArithmetic PoolArithmeticOf(const xir::Op& op);

// The operands are aligned by `dpu::AlignOperand`, then added or multiplied.
struct EltwiseArithmetic {
  bool multiply = false;
  std::vector<int> read_shifts;
  int shift = 0;  // To the right, not counting the guard bits.
  dpu::Activation activation = dpu::Activation::kNone;

  [[nodiscard]] int total_shift() const { return shift + dpu::kGuardBits * (multiply ? 2 : 1); }
};
[[nodiscard]] EltwiseArithmetic EltwiseArithmeticOf(const xir::Op& op);

// The right shift that takes the values of `input` to the position of `output`.
[[nodiscard]] inline int RescaleShift(const xir::Op& input, const xir::Op& output) {
  return PositionOf(input) - PositionOf(output);
}

}  // namespace dpuforge
