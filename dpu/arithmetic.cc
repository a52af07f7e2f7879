#include "dpu/arithmetic.h"

#include <array>
#include <utility>

namespace dpuforge::dpu {

Reciprocal PoolReciprocal(int kernel_h, int kernel_w) {
  // AMD's operator has these choices built in; the search below would differ for the first three.
  constexpr std::array<std::pair<int, Reciprocal>, 5> kSquares = {
      {{3, {7, 6}}, {5, {10, 8}}, {6, {7, 8}}, {7, {21, 10}}, {14, {21, 12}}}};
  for (const auto& [side, reciprocal] : kSquares) {
    if (kernel_h == side && kernel_w == side) return reciprocal;
  }
  const double area = static_cast<double>(kernel_h) * kernel_w;
  const auto error = [&](Reciprocal r) { return std::abs(r.value() - 1 / area); };
  Reciprocal best = {0, 0};
  for (int shift = 0; std::ldexp(1.0, shift) < 128 * area; ++shift) {
    const Reciprocal next = {static_cast<int>(std::lround(std::ldexp(1.0, shift) / area)), shift};
    if (next.multiplier <= INT8_MAX && error(next) < error(best)) best = next;
  }
  return best;
}

}  // namespace dpuforge::dpu
