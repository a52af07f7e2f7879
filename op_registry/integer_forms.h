// Which float operators have an int8 form, and how a quantized graph takes it on.
//
// A quantized xmodel is a float graph with `fix` ops. The runtime and the compiler both turn it
// into `-fix` ops here, whatever the target, so they compute the same bytes by construction.
#pragma once

#include <optional>
#include <string>

#include "dpu/arithmetic.h"
#include "xir/graph.h"

namespace dpuforge {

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
[[nodiscard]] FusedLayer FuseFrom(xir::Op& head);

// Replaces every layer that lies between `fix` ops by its `-fix` op, and the remaining `fix` ops by
// `float2fix` and `fix2float`. A layer whose positions no DPU can apply stays float.
void LowerToIntegers(xir::Graph& graph);

}  // namespace dpuforge
