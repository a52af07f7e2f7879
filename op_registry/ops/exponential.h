#pragma once

#include <bit>
#include <cstdint>
#include <numbers>

namespace dpuforge::ops {

// e^x, within about one unit in the last place. Unlike the C library's it vectorises, and gives the
// same bits on every processor.
[[gnu::always_inline]] inline float Exp(float x) {
  constexpr float kRounder = 0x1.8p23F;     // Adding this leaves a whole number in the low bits.
  constexpr float kLogHigh = 0x1.62e4p-1F;  // log(2), in few enough bits for exact multiples.
  constexpr auto kLogLow = static_cast<float>(std::numbers::ln2 - kLogHigh);
  x = x < -105 ? -105 : x;  // Beyond these the result is 0 or infinite. NaN passes.
  x = x > 89 ? 89 : x;
  const float shifted = x * std::numbers::log2e_v<float> + kRounder;
  const float n = shifted - kRounder;
  const float r = (x - n * kLogHigh) - n * kLogLow;
  const float tail =
      1.0F / 2 +
      r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)))));
  // 2^n is applied in two halves, since it may not be a float itself.
  const auto whole =
      static_cast<int32_t>(std::bit_cast<uint32_t>(shifted) - std::bit_cast<uint32_t>(kRounder));
  const auto power = [](int32_t exponent) {
    return std::bit_cast<float>(static_cast<uint32_t>(exponent + 127) << 23);
  };
  return (1 + (r + r * r * tail)) * power(whole >> 1) * power(whole - (whole >> 1));
}

}  // namespace dpuforge::ops
