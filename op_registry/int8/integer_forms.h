// Which float operators have an int8 form, and what it is.
#pragma once

#include <optional>
#include <string>

#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge {

// On an op that the user keeps out of the quantization.
inline constexpr std::string_view kKeepFloatAttr = "keep_float";

// Marks an op that the quantizer itself keeps in float. `reason` goes into the compiler's report.
void KeepFloat(xir::Op& op, const std::string& reason);

// Whether some ops of the type have one.
[[nodiscard]] bool HasIntegerForm(std::string_view type);

// Nothing if the op has an int8 form, and otherwise the reason.
[[nodiscard]] std::optional<std::string> WhyFloatOnly(const xir::Op& op);

// Whether it is a convolution or a dense layer. All its operands but the first are parameters.
[[nodiscard]] bool HasWeights(const xir::Op& op);

// What the DPU's approximate arithmetic multiplies the op's exact result by. A quantized graph
// shows a factor other than 1 as a `mul` after the op.
[[nodiscard]] float GainOf(const xir::Op& op);

// An op with an int8 form, and the ops after it that become part of it.
struct FusedLayer {
  xir::Op* head;
  xir::Op* tail;
  dpu::Activation activation = dpu::Activation::kNone;
};
// Only some DPUs have a leaky ReLU in the depthwise engine.
enum class Fusing : uint8_t { kOnEveryDpu, kOnAnyDpu };
[[nodiscard]] FusedLayer FuseFrom(xir::Op& head, Fusing fusing = Fusing::kOnEveryDpu);

// The `-fix` op on int8 `operands`, or null if no DPU can apply the positions.
xir::Op* LowerLayer(const FusedLayer& layer, std::vector<xir::Op*> operands, int position,
                    const Builder& builder);

// The nearest int8 slope, which is what a leaky ReLU of its own multiplies by.
[[nodiscard]] Slope RoundSlope(float slope);

}  // namespace dpuforge
