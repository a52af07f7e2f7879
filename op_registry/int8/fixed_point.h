// The shifts that a `-fix` op's positions imply. The plain kernels, the fast ones and the compiler
// all take them from here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dpu/arithmetic.h"
#include "op_registry/numeric/ramps.h"
#include "xir/graph.h"

namespace dpuforge {

inline constexpr int kMaxPosition = 120;  // In either direction; 2^position then fits a float.

// Of a fixed-point tensor, or of the result of a `fix` op.
[[nodiscard]] int PositionOf(const xir::Op& op);

// Whether it is a constant, rounded or not.
[[nodiscard]] inline bool IsParameter(const xir::Op& op) {
  return (op.type() == "fix" ? op.input() : op).type() == "const";
}

// Of a `fix` op.
[[nodiscard]] inline bool RoundsAsDpu(const xir::Op& op) {
  return op.attr<std::string>("round_mode", "DPU_ROUND") == "DPU_ROUND";
}

// The attributes of a `fix`, `float2fix` or `fix2float` op, and of a fixed-point tensor.
[[nodiscard]] xir::Attrs FixAttrs(int position);

// From the `nonlinear` attribute, and back. The first throws Error for one that no engine has.
[[nodiscard]] dpu::Activation ActivationOf(const xir::Op& op);
void SetActivation(xir::Attrs& attrs, dpu::Activation activation);

// x times its hard sigmoid is the hard swish, which the DPU computes in those two steps.
struct HardGate {
  int input_position;
  int sigmoid_shift;               // Both are to the right.
  std::optional<int> swish_shift;  // Nothing for the sigmoid alone.

  [[nodiscard]] int8_t operator()(int8_t x) const {
    const int8_t sigmoid = dpu::HardSigmoid(x, input_position, sigmoid_shift);
    return swish_shift ? dpu::Requantize(x * sigmoid, *swish_shift) : sigmoid;
  }
};

// numerator / 2^shift.
struct Slope {
  int numerator;
  int shift;
};

struct ConvArithmetic {
  dpu::OutputStage stage;
  // A bias finer than the accumulator loses this many bits, rounding down, before it is added.
  int dropped_bias_bits = 0;
  // Activations that the output stage lacks. It then has none of its own.
  std::optional<HardGate> gate = std::nullopt;  // After the rounding.
  std::optional<Slope> slope = std::nullopt;    // Of negative sums, before the rounding.

  [[nodiscard]] int8_t Finish(int64_t sum, int8_t bias) const;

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

// A `prelu-fix` multiplies negative values by its slopes, which are its second input.
struct PreluArithmetic {
  int positive_shift;  // Both are to the right.
  int negative_shift;
};
[[nodiscard]] PreluArithmetic PreluArithmeticOf(const xir::Op& op);

// Each ramp of a `ramps-fix` is a depthwise convolution of one pixel. The element-wise engine takes
// the means and the product.
struct RampsArithmetic {
  RampKind kind;
  int count;
  xir::Bytes weights;  // Both are int8, by ramp and then by channel.
  xir::Bytes biases;
  dpu::OutputStage stage;
  int product_shift;  // To the right.
};
[[nodiscard]] RampsArithmetic RampsArithmeticOf(const xir::Op& op);

// Of a `head-matmul-fix`: to the right, from a sum of products to the result.
[[nodiscard]] inline int ProductShift(const xir::Op& op) {
  return PositionOf(op.input(0)) + PositionOf(op.input(1)) - PositionOf(op);
}

// The axis of the input along which an `argmax-fix` or a `reduction_max-fix` looks.
[[nodiscard]] int SelectedAxis(const xir::Op& op);

// The right shift that takes the values of `input` to the position of `output`.
[[nodiscard]] inline int RescaleShift(const xir::Op& input, const xir::Op& output) {
  return PositionOf(input) - PositionOf(output);
}

}  // namespace dpuforge
