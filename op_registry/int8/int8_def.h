// Everything that dpuforge knows about one int8 operator, but for its code on the DPU, which is a
// row in compiler/lower/. The registry refuses a definition that lacks a rule.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dpu/arithmetic.h"
#include "dpu/target.h"
#include "op_registry/builder.h"
#include "op_registry/numeric/ramps.h"
#include "op_registry/op_def.h"

namespace dpuforge {

// Why not, in words for the user; or nothing.
using Reason = std::optional<std::string>;

struct LayerPositions {
  std::vector<int> operands;  // Inputs, then parameters.
  int output;
  dpu::Activation activation = dpu::Activation::kNone;
};

// How the gains that equalization puts on the channels of one operand reach the result.
struct ChannelFlow {
  // For each channel of the result, the operand's channel whose gain it has, or -1. Empty if the
  // operand can have no gains. Then neither can the result, unless the operand is a factor.
  std::vector<int> sources = {};
  bool is_factor = false;  // It only decides how much of another operand passes.
  bool is_undone =
      false;  // With no sources: it may have gains after all, as the layer undoes them.
};

enum class RangeRule : uint8_t {
  kMissing,
  kCopies,     // It only picks values of its first input, so both have one position.
  kJoins,      // It only picks values of its inputs, which are best at its own position.
  kWithin,     // It stays within the range of its inputs, as long as a factor is a gate.
  kNeedsData,  // Only calibration can tell.
};

// A float layer about to be replaced. Its operands are int8 already.
struct Int8Rewrite {
  Builder builder;
  std::string_view type;  // Of the int8 op.
  const xir::Op& op;
  std::vector<xir::Op*> operands;
  dpu::Activation activation;
  int position;

  xir::Op* Emit(xir::Attrs attrs) {
    return &builder.AddFixed(type, operands, std::move(attrs), position);
  }
};

struct FormTraits {
  bool weights = false;      // It has weights and a bias, which stand in for a channel rule.
  bool slopes = false;       // Its constant operand is a parameter, and decodes no result.
  bool gate = false;         // Its result lies between 0 and 1.
  bool averages = false;     // It takes means, and so lessens noise.
  bool regroups = false;     // It picks or joins parts of tensors, which may be of unlike kinds.
  bool keeps_scale = false;  // Other quantizers give its input and its result one scale.
  bool on_cpu = false;       // Only int8 on both sides of it makes it worth quantizing.
};

// What calibration has chosen for a layer. There is a gain for each channel.
struct Calibrated {
  std::vector<float> input_gains;
  std::vector<float> output_gains;
  int position;
};

// An activation that the DPU lacks. The quantizer fits ramps to it, and puts a `ramps` op in its
// place.
struct Curve {
  RampKind kind;
  float width;  // The one ramp that comes closest rises from -width to width.
  float
      reach;  // Below -reach the function is as good as constant; so it is above, unless it gates.
  bool is_ramp = false;  // That one ramp is the function itself.
};

// How one float operator becomes int8. Of several forms of a type, the first that fits is taken.
struct Int8Form {
  std::string_view from;
  Reason (*why_float)(const xir::Op&) = nullptr;
  // Moves the result and the parameters, never an input, to the nearest legal positions.
  void (*solve)(LayerPositions&) = nullptr;
  ChannelFlow (*channels)(const xir::Op&, size_t operand) = nullptr;
  RangeRule range = RangeRule::kMissing;
  // Returns null if no DPU can apply the positions. A curve needs none.
  xir::Op* (*lower)(Int8Rewrite&) = nullptr;

  // The rest is optional.
  FormTraits traits = {};
  std::vector<dpu::Activation> fuses = {};
  // What the DPU's approximate arithmetic multiplies the exact result by. A quantized graph shows
  // it as a `mul` after the op, which is inexact in float.
  float (*gain)(const xir::Op&) = nullptr;
  std::optional<Curve> curve = std::nullopt;
  // Writes what its arithmetic takes from calibration into the attributes of the float op.
  void (*settle)(const Calibrated&, xir::Attrs&) = nullptr;
};

struct Int8Traits {
  // Whether no result is negative, given whether no input is. Null promises nothing.
  bool (*non_negative)(const xir::Op&, bool inputs_are) = nullptr;
  bool pointwise = false;   // Each element depends only on the same element of each operand.
  bool only_moves = false;  // On the DPU its values can reach a reader without an instruction.
};

struct Int8Def {
  OpDef op;                     // The shape rule and the plain kernel.
  std::vector<Int8Form> forms;  // None if no float layer becomes it.
  Reason (*why_not_on_dpu)(const xir::Op&, const dpu::Target&) = nullptr;
  Int8Traits traits = {};
};

}  // namespace dpuforge
