// Looks int8 operators up, and applies their definitions to ops.
#pragma once

#include <span>

#include "op_registry/int8/fixed_point.h"
#include "op_registry/int8/int8_def.h"

namespace dpuforge {

// On an op that is kept out of the quantization.
inline constexpr std::string_view kKeepFloatAttr = "keep_float";
// Why an op that has an int8 form is float. Whoever decides so records it, for the reports.
inline constexpr std::string_view kFloatReasonAttr = "float_reason";
void KeepFloat(xir::Op& op, const std::string& reason);

// Throws InternalError, naming the rule, if the definition lacks one.
void CheckRules(const Int8Def& def);

[[nodiscard]] std::span<const Int8Def> AllInt8Defs();

// Whether some ops of the float type have an int8 form.
[[nodiscard]] bool HasIntegerForm(std::string_view type);

// The form that fits a float op, or else the first of its type; null if the type has none.
[[nodiscard]] const Int8Form* FindForm(const xir::Op& op);

// Of a float op and of an int8 one. Any other op has none of them.
[[nodiscard]] FormTraits FormTraitsOf(const xir::Op& op);
[[nodiscard]] Int8Traits Int8TraitsOf(const xir::Op& op);

// Null unless it is an activation that ramps stand for.
[[nodiscard]] const Curve* CurveOf(const xir::Op& op);

// Whether it is a convolution or a dense layer. All its operands but the first are parameters.
[[nodiscard]] bool HasWeights(const xir::Op& op);

// Nothing if the op may become int8.
[[nodiscard]] Reason WhyFloatOnly(const xir::Op& op);

// Nothing if the op is int8 and the target can run it exactly. `op` is from a graph that has been
// through `LowerToIntegers`.
[[nodiscard]] Reason WhyNotOnDpu(const xir::Op& op, const dpu::Target& target);

// Nothing unless an engine can apply the op to its sums.
[[nodiscard]] std::optional<dpu::Activation> AsActivation(const xir::Op& op);

// An op with an int8 form, and the ops after it that become part of it.
struct FusedLayer {
  xir::Op* head;
  xir::Op* tail;
  dpu::Activation activation = dpu::Activation::kNone;

  // Throws InternalError if the head has none.
  [[nodiscard]] const Int8Form& form() const;
  [[nodiscard]] float gain() const { return form().gain != nullptr ? form().gain(*head) : 1; }
  // The int8 op on int8 `operands`, or null if no DPU can apply the positions.
  xir::Op* Lower(std::vector<xir::Op*> operands, int position, const Builder& builder) const;
};
// Only some DPUs have a leaky ReLU in the depthwise engine.
enum class Fusing : uint8_t { kOnEveryDpu, kOnAnyDpu };
[[nodiscard]] FusedLayer FuseFrom(xir::Op& head, Fusing fusing = Fusing::kOnEveryDpu);

// The tensor that `op` is a reshape of, or else `op`. Both have the same values.
[[nodiscard]] xir::Op& BeforeReshape(xir::Op& op);

// The nearest int8 slope, which is what a leaky ReLU of its own multiplies by.
[[nodiscard]] Slope RoundSlope(float slope);

}  // namespace dpuforge
