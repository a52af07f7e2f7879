// Integer division as address arithmetic needs it. Divisors are positive.
#pragma once

#include <concepts>
#include <type_traits>

namespace dpuforge {

// The remainder in 0..divisor-1, also for a negative value.
template <std::signed_integral T>
constexpr T FloorMod(T value, std::type_identity_t<T> divisor) {
  const T remainder = value % divisor;
  return remainder < 0 ? remainder + divisor : remainder;
}

template <std::signed_integral T>
constexpr T FloorDiv(T value, std::type_identity_t<T> divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

template <std::signed_integral T>
constexpr T CeilDiv(T value, std::type_identity_t<T> divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}

template <std::signed_integral T>
constexpr T RoundUp(T value, std::type_identity_t<T> multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace dpuforge
