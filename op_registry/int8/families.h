// The families of int8 definitions, and the rules that several of them share.
#pragma once

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "dpu/limits.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/ops/families.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"

namespace dpuforge::int8 {

std::vector<Int8Def> Convolutions();
std::vector<Int8Def> Pools();
std::vector<Int8Def> Elementwise();
std::vector<Int8Def> Composites();
std::vector<Int8Def> Movement();
std::vector<Int8Def> Resizes();
std::vector<Int8Def> Products();
std::vector<Int8Def> Normalizations();

// Of a pool, or of a reduction over the height, the width or both of a map.
[[nodiscard]] std::optional<Window> PoolWindow(const xir::Op& op);

// What the DPU's approximate sixth multiplies a hard sigmoid by.
inline constexpr float kHardSigmoidGain = 6.0F * dpu::kSixthNumerator / (1 << dpu::kSixthShift);

inline Reason AlwaysFits(const xir::Op& /*op*/) { return std::nullopt; }

inline void Cap(int& position, int limit) {
  position = std::max(std::min(position, limit), -kMaxPosition);
}

inline void AnyPositions(LayerPositions& /*layer*/) {}

inline void SolveCopy(LayerPositions& layer) { layer.output = layer.operands[0]; }

// Of a layer whose result may have a wider range than its input, but needs no finer steps.
inline void SolveWidening(LayerPositions& layer) {
  constexpr int kMaxWidening = 8;
  layer.output = std::max(layer.output, layer.operands[0] - kMaxWidening);
  Cap(layer.output, layer.operands[0]);
}

// Nothing is gained beyond the product's own position, and 15 bits below it nothing is left.
inline void SolveProduct(LayerPositions& layer) {
  const int product = layer.operands[0] + layer.operands[1];
  layer.output = std::max(layer.output, product - dpu::kMaxElewShift);
  Cap(layer.output, product);
}

inline ChannelFlow NoGains(const xir::Op& /*op*/, size_t /*operand*/) { return {}; }

// Each channel passes its gain to the same one of the result, if that has as many.
inline ChannelFlow SameChannels(const xir::Op& op, size_t operand) {
  if (op.input(operand).shape().back() != op.shape().back()) return {};
  ChannelFlow flow = {std::vector<int>(op.shape().back())};
  std::iota(flow.sources.begin(), flow.sources.end(), 0);
  return flow;
}

inline constexpr const char* kFarApart = "its fix positions are too far apart";

inline bool FitsShiftCut(int shift) { return shift >= 0 && shift <= dpu::kMaxShiftCut; }

// Whether weights of one bit can apply it.
inline bool FitsUnitWeights(int shift) {
  constexpr int kMaxGainBits = 6;
  return shift >= -kMaxGainBits && shift <= dpu::kMaxShiftCut;
}

inline bool KeepsSign(const xir::Op& /*op*/, bool inputs_are) { return inputs_are; }

inline bool IsRelu(dpu::Activation activation) {
  return activation == dpu::Activation::kRelu || activation == dpu::Activation::kRelu6;
}

}  // namespace dpuforge::int8
