#include "quantizer/prepare/wide_layers.h"

#include "base/math.h"
#include "op_registry/int8/pieces.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kMaxParts = 16;
constexpr int kAlignment = 16;  // Channels; it divides every size's words.

// The most channels of one part, or all of them if splitting does not help.
int PartWidth(ConvShape conv) {
  const dpu::Target smallest = dpu::FindTargetByName("B512");
  const int channels = conv.in_channels;
  // Parts round their sums, while the CPU runs such a window exactly wherever no fold fits.
  if (NeedsFold(conv.window)) return channels;
  const auto fits = [&](int width) {
    conv.in_channels = width;
    return !WhyNotOnConv(conv, smallest);
  };
  for (int parts = 2; parts <= kMaxParts && !fits(channels); ++parts) {
    const int width = RoundUp(CeilDiv(channels, parts), kAlignment);
    if (fits(width) && fits(channels - (channels - 1) / width * width)) return width;
  }
  return channels;
}

xir::Op* Split(xir::Op& op, Builder& builder) {
  if (!HasWeights(op) || WhyFloatOnly(op)) return nullptr;
  const Kernels kernels({{&op, &op}, {}, {}, 0});
  const int width = kernels.groups == 1 ? PartWidth(kernels) : kernels.in_channels;
  if (width == kernels.in_channels) return nullptr;
  xir::Op* sum = nullptr;
  for (int first = 0; first < kernels.in_channels; first += width) {
    std::vector<xir::Op*> operands = Operands(op);
    for (xir::Op*& operand : std::span(operands).first(2)) {
      xir::Ints begin(operand->rank());
      xir::Ints end = operand->shape();
      begin.back() = first;
      end.back() = std::min(first + width, end.back());
      operand =
          &builder.Apply("strided_slice", {operand},
                         {{"begin", begin}, {"end", end}, {"strides", xir::Ints(begin.size(), 1)}});
    }
    if (first > 0) operands.resize(2);  // The bias is added once.
    xir::Op& part = builder.Add(op.type(), operands, op.attrs());
    sum = sum == nullptr ? &part : &builder.Add("add", {sum, &part});
  }
  return sum;
}

}  // namespace

void SplitWideLayers(xir::Graph& graph) { Sweep(graph, {Split}); }

}  // namespace dpuforge::quantizer
