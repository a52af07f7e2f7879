// The DPU's integer arithmetic. An int8 value q at fix position p stands for q * 2^-p.
//
// These are the formulas of AMD's instruction simulator. Results printed by boards confirm them
// for convolution, depthwise convolution, max pooling and addition.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace dpuforge::dpu {

// The values are those of the `act_type` field.
enum class Activation : uint8_t { kNone = 0, kRelu = 1, kLeakyRelu = 3, kRelu6 = 4 };

inline constexpr int kLeakyNumerator = 26;  // The only slope is 26 / 2^8.
inline constexpr int kLeakyShift = 8;
inline constexpr float kLeakySlope = static_cast<float>(kLeakyNumerator) / (1 << kLeakyShift);
inline constexpr int kRelu6Ceiling = 96;  // Which is 6.0 at one position only:
inline constexpr int kRelu6Position = 4;
inline constexpr int kGuardBits = 2;          // Of the element-wise engine.
inline constexpr int kSixthNumerator = 2731;  // Hard sigmoid takes 1/6 as 2731 / 2^14.
inline constexpr int kSixthShift = 14;
inline constexpr int kHardSigmoidPosition = 7;  // Saturation at 127 is its upper clamp.

// value * 2^-shift, with ties rounded up, saturated to int8. |value| must be below 2^61.
constexpr int8_t Requantize(int64_t value, int shift) {
  if (shift <= 0) {
    value = std::clamp<int64_t>(value, -128, 127) << std::min(-shift, 8);
  } else {
    value = ((value >> std::min(shift - 1, 63)) + 1) >> 1;
  }
  return static_cast<int8_t>(std::clamp<int64_t>(value, -128, 127));
}

// The same, with an activation applied before the rounding.
constexpr int8_t Requantize(int64_t value, int shift, Activation activation) {
  if (activation == Activation::kNone) return Requantize(value, shift);
  if (value < 0) {
    if (activation != Activation::kLeakyRelu) return 0;
    return Requantize(value * kLeakyNumerator, shift + kLeakyShift);
  }
  const int8_t result = Requantize(value, shift);
  return activation == Activation::kRelu6 ? std::min<int8_t>(result, kRelu6Ceiling) : result;
}

// The same rounding of a real number; `scale` is 2^position. `value` must not be NaN.
inline int8_t Quantize(double value, double scale) {
  // Truncating the doubled value downwards keeps all that the rounding depends on.
  const double doubled = std::clamp(2 * value * scale, -512.0, 512.0);
  const int truncated = static_cast<int>(doubled);
  return Requantize(truncated - (doubled < truncated ? 1 : 0), 1);
}

// How a sum of products and a bias become an output. The hardware doubles the sum, so
// `shift_bias` is one more than the distance between their positions.
struct OutputStage {
  int shift_bias = 0;
  int shift_cut = 0;
  Activation activation = Activation::kNone;

  [[nodiscard]] constexpr int64_t Accumulate(int64_t sum, int bias) const {
    return 2 * sum + (int64_t{bias} << shift_bias);
  }
  [[nodiscard]] constexpr int8_t Finish(int64_t sum, int bias) const {
    return Requantize(Accumulate(sum, bias), shift_cut + 1, activation);
  }
};

// One operand of the element-wise engine, with its guard bits.
constexpr int AlignOperand(int value, int shift_read) {
  return (value << kGuardBits) >> std::min(shift_read, 31);
}

constexpr int8_t HardSigmoid(int value, int input_position, int shift_cut) {
  const int64_t line = kSixthNumerator * (value + (int64_t{3} << input_position));
  return Requantize(std::clamp<int64_t>(line, 0, int64_t{1} << 32), shift_cut);
}

// An average pool's result. AMD's simulator passes the product through a 32-bit float, which
// matters only beyond 2^24.
inline int8_t ScaleSum(int64_t sum, int multiplier, int shift) {
  return Requantize(static_cast<int64_t>(static_cast<float>(sum * multiplier)), shift);
}

// The pooling engine cannot divide; multiplier / 2^shift stands in for 1 / area.
struct Reciprocal {
  int multiplier;
  int shift;
  [[nodiscard]] double value() const { return std::ldexp(multiplier, -shift); }
};
[[nodiscard]] Reciprocal PoolReciprocal(int kernel_h, int kernel_w);

}  // namespace dpuforge::dpu
