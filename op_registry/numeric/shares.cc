#include "op_registry/numeric/shares.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/vectorised.h"
#include "op_registry/attributes.h"

namespace dpuforge {

Shares Shares::Of(const xir::Op& op) {
  const xir::Shape& shape = op.input().shape();
  const int length = shape.back();
  if (AxisOf(op) != op.input().rank() - 1 || length > kMaxShares)
    throw Error("it works along a last axis of at most {} elements", kMaxShares);
  Shares shares = {op.input().output().elements() / length, length,
                   shape.size() > 1 ? shape.end()[-2] : 1, op.attr("scales", std::vector{1.0F}),
                   op.attr("hidden", xir::Ints())};
  if (shares.scales.empty() ||
      !std::ranges::all_of(shares.scales, [](float x) { return std::isnormal(x) && x > 0; }))
    throw Error("its scales must be positive");
  const std::span<const int32_t> hidden = shares.hidden;
  if (hidden.size() % length != 0) throw Error("its mask must have rows of {} elements", length);
  for (size_t at = 0; at < hidden.size(); at += length) {
    if (std::ranges::count(hidden.subspan(at, length), 0) == 0)
      throw Error("its mask hides a whole row");
  }
  return shares;
}

int32_t WholePower(double distance) {
  return distance >= 0 ? static_cast<int32_t>(std::lround(std::exp(-distance) * (1 << kPowerBits)))
                       : 0;
}

PowerTable PowersAt(int input_position, float scale) {
  PowerTable powers;
  for (int steps = 0; uint16_t& power : powers)
    power = static_cast<uint16_t>(WholePower(std::ldexp(steps++, -input_position) * scale));
  return powers;
}

DPUFORGE_VECTORISED void ShareOut(int32_t* __restrict sums, int count, int position,
                                  int8_t* __restrict out) {
  const float halves =
      std::ldexp(2.0F, position) / static_cast<float>(std::max(sums[count - 1], 1));
  for (int i = 0; i < count; ++i)
    sums[i] = (static_cast<int32_t>(static_cast<float>(sums[i]) * halves) + 1) >> 1;
  out[0] = static_cast<int8_t>(std::min(sums[0], INT8_MAX));
  for (int i = 1; i < count; ++i)
    out[i] = static_cast<int8_t>(std::min(sums[i] - sums[i - 1], INT8_MAX));
}

}  // namespace dpuforge
