// The int8 operators that work element by element.
#include <cmath>

#include "base/vectorised.h"
#include "op_registry/int8/families.h"
#include "op_registry/numeric/bulk.h"

namespace dpuforge::int8 {
namespace {

using dpu::Activation;
using enum RangeRule;

OpDef Broadcasting(const char* type, const char* doc, int max_inputs,
                   Kernel (*prepare)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .args = {{.max = max_inputs}},
          .in_xir = true,
          .infer =
              [](const xir::Op& op) {
                ops::RequireType(op, xir::kFixed8);
                return TensorType{ops::BroadcastInputs(op), xir::kFixed8};
              },
          .prepare = prepare};
}

Kernel Eltwise(const xir::Op& op) {
  std::vector<Walk> walks;
  for (const xir::Op* input : op.inputs())
    walks.push_back({op.shape(), {BroadcastStrides(input->shape(), op.shape())}});
  return [walks, arithmetic = EltwiseArithmeticOf(op),
          count = op.output().elements()](const Call& call) {
    call.pool.ParallelFor(1, count * int64_t{sizeof(int)}, [&](int /*index*/, std::byte* scratch) {
      const std::span values(reinterpret_cast<int*>(scratch), count);
      std::ranges::fill(values, arithmetic.multiply ? 1 : 0);
      for (size_t k = 0; k < walks.size(); ++k) {
        const Walk& walk = walks[k];
        walk.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
          for (int64_t i = 0; i < walk.run_length(); ++i) {
            const int aligned = dpu::AlignOperand(
                call.In<int8_t>(k)[at[0] + i * walk.run_steps()[0]], arithmetic.read_shifts[k]);
            int& value = values[position + i];
            value = arithmetic.multiply ? value * aligned : value + aligned;
          }
        });
      }
      std::ranges::transform(values, call.Out<int8_t>(), [&](int value) {
        return dpu::Requantize(value, arithmetic.total_shift(), arithmetic.activation);
      });
    });
  };
}

// The instruction keeps two guard bits of each operand. Within these bounds that gives the exactly
// rounded sum, as AMD's operator reference does.
void SolveSum(LayerPositions& layer) {
  const auto [coarse, fine] = std::ranges::minmax(layer.operands);
  Cap(layer.output, fine - coarse > dpu::kGuardBits ? coarse + 1 : fine);
}

ChannelFlow ProductChannels(const xir::Op& op, size_t operand) {
  const size_t factor = FormTraitsOf(BeforeReshape(op.input(0))).gate ? 0 : 1;
  return operand == factor ? ChannelFlow{.is_factor = true} : SameChannels(op, operand);
}

Reason NeedsOneShape(const xir::Op& op) {
  return op.input(0).shape() == op.input(1).shape() ? Reason() : "its operands differ in shape";
}

xir::Op* EmitEltwise(Int8Rewrite& layer, const std::string& type, Activation activation) {
  xir::Attrs attrs = {{"type", type}};
  SetActivation(attrs, activation);
  return layer.Emit(std::move(attrs));
}

xir::Op* LowerSum(Int8Rewrite& layer) { return EmitEltwise(layer, "ADD", layer.activation); }
xir::Op* LowerProduct(Int8Rewrite& layer) { return EmitEltwise(layer, "MUL", layer.activation); }
xir::Op* LowerRelu(Int8Rewrite& layer) { return EmitEltwise(layer, "ADD", Activation::kRelu); }

Reason EltwiseObstacle(const xir::Op& op, const dpu::Target& /*target*/) {
  constexpr int kMaxOperands = 64;  // Each costs instructions.
  const EltwiseArithmetic arithmetic = EltwiseArithmeticOf(op);
  if (op.inputs().size() > 2 && (std::ssize(op.inputs()) > kMaxOperands ||
                                 std::ranges::max(arithmetic.read_shifts) > dpu::kGuardBits ||
                                 !FitsUnitWeights(arithmetic.shift) ||
                                 !FitsShiftCut(std::max(arithmetic.shift, 0) + dpu::kGuardBits))) {
    return "it has more than two operands, and their fix positions are too far apart";
  }
  if (arithmetic.activation != Activation::kNone && arithmetic.activation != Activation::kRelu) {
    return "the element-wise engine has no activation but ReLU";
  }
  if (arithmetic.multiply && arithmetic.shift > dpu::kMaxElewShift) return kFarApart;
  return std::nullopt;
}

Int8Def Combining(const char* type, const char* doc, std::vector<Int8Form> forms) {
  const auto non_negative = [](const xir::Op& op, bool inputs_are) {
    return inputs_are || IsRelu(ActivationOf(op));
  };
  return {Broadcasting(type, doc, ArgDef::kMany, Eltwise),
          std::move(forms),
          EltwiseObstacle,
          {.non_negative = non_negative, .pointwise = true}};
}

Kernel HardSigmoidKernel(const xir::Op& op) {
  const int position = PositionOf(op.input());
  if (position < 0 || position > 32) throw Error("its input cannot have fix position {}", position);
  const int shift = dpu::kSixthShift + RescaleShift(op.input(), op);
  return [=, count = op.output().elements()](const Call& call) {
    std::transform(call.In<int8_t>(), call.In<int8_t>() + count, call.Out<int8_t>(),
                   [&](int8_t q) { return dpu::HardSigmoid(q, position, shift); });
  };
}

// Saturation is its only upper clamp, so the output's range must end at 1 or below.
xir::Op* LowerHardSigmoid(Int8Rewrite& layer) {
  const int input = PositionOf(*layer.operands[0]);
  if (input < 0 || input > dpu::kMaxShiftBias || layer.position < dpu::kHardSigmoidPosition)
    return nullptr;
  return layer.Emit(
      {{"hsigmoid_in", input}, {"shift_hsigmoid", dpu::kSixthShift + input - layer.position}});
}

Reason HardSigmoidObstacle(const xir::Op& op, const dpu::Target& /*target*/) {
  const int position = PositionOf(op.input());
  const int shift = dpu::kSixthShift + RescaleShift(op.input(), op);
  return position >= 0 && position <= dpu::kMaxShiftBias && FitsShiftCut(shift) ? Reason()
                                                                                : kFarApart;
}

Int8Def HardSigmoid() {
  return {
      .op = Broadcasting("hard-sigmoid-fix", "`hard-sigmoid` in int8, with 2731 / 2^14 for 1/6.", 1,
                         HardSigmoidKernel),
      .forms = {{.from = "hard-sigmoid",
                 .why_float = AlwaysFits,
                 .solve = [](LayerPositions& layer) { layer.output = dpu::kHardSigmoidPosition; },
                 .channels = NoGains,
                 .range = kWithin,
                 .lower = LowerHardSigmoid,
                 .traits = {.gate = true},
                 .gain = [](const xir::Op&) { return kHardSigmoidGain; }}},
      .why_not_on_dpu = HardSigmoidObstacle,
      .traits = {.pointwise = true}};
}

DPUFORGE_VECTORISED void ApplySlopes(PreluArithmetic shifts, const int8_t* __restrict in,
                                     int64_t pixels, const int8_t* __restrict slopes,
                                     int64_t channels, int8_t* __restrict out) {
  // dpu::Requantize, for values that are too small to need its 64 bits.
  const auto requantize = [](int value, int shift) {
    return (((value << std::clamp(1 - shift, 0, 9)) >> std::clamp(shift - 1, 0, 31)) + 1) >> 1;
  };
  for (int64_t at = 0; at < pixels * channels; at += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      const int value = requantize(std::max<int>(in[at + c], 0), shifts.positive_shift) +
                        requantize(std::min<int>(in[at + c], 0) * slopes[c], shifts.negative_shift);
      out[at + c] = static_cast<int8_t>(std::clamp(value, INT8_MIN, INT8_MAX));
    }
  }
}

Kernel PreluKernel(const xir::Op& op) {
  return [shifts = PreluArithmeticOf(op), count = op.output().elements(),
          slopes = op.input(1).output().elements()](const Call& call) {
    const auto apply = [&](int64_t first, int64_t pixels) {
      ApplySlopes(shifts, call.In<int8_t>() + first * slopes, pixels, call.In<int8_t>(1), slopes,
                  call.Out<int8_t>() + first * slopes);
    };
    ForEachChunk(call.pool, count / slopes, apply, slopes);
  };
}

TensorType InferPrelu(const xir::Op& op) {
  ops::RequireType(op, xir::kFixed8);
  const int64_t slopes = op.input(1).output().elements();
  if (slopes != 1 && slopes != op.input().shape().back())
    throw Error("{} slopes do not fit {} channels", slopes, op.input().shape().back());
  return ops::SameAsInput(op);
}

Reason NeedsChannelSlopes(const xir::Op& op) {
  const xir::Op& slopes = op.input(1);
  if (!IsParameter(slopes)) return "its slopes are computed at run time";
  if (slopes.output().elements() != slopes.shape().back() || op.shape() != op.input().shape())
    return "its slopes vary along another axis than the channels";
  return std::nullopt;
}

Reason NeedsGentleSlope(const xir::Op& op) {
  return std::abs(LeakySlopeOf(op)) <= 1 ? Reason() : "its slope is steeper than 1";
}

void SolvePrelu(LayerPositions& layer) {
  SolveWidening(layer);
  Cap(layer.operands[1], dpu::kMaxElewShift + layer.output - layer.operands[0]);
}

ChannelFlow PreluChannels(const xir::Op& op, size_t operand) {
  return operand == 1 ? ChannelFlow{.is_factor = true} : SameChannels(op, operand);
}

xir::Op* LowerPrelu(Int8Rewrite& layer) { return layer.Emit({}); }

xir::Op* LowerLeaky(Int8Rewrite& layer) {
  const Slope slope = RoundSlope(LeakySlopeOf(layer.op));
  xir::Op& constant = layer.builder.Constant(
      {1}, xir::kFixed8, xir::Bytes::Of(std::vector{static_cast<int8_t>(slope.numerator)}));
  constant.output().attrs = FixAttrs(slope.shift);
  layer.operands.push_back(&constant);
  return LowerPrelu(layer);
}

Reason PreluObstacle(const xir::Op& op, const dpu::Target& /*target*/) {
  if (!IsConstant(op.input(1))) return "its slopes are computed at run time";
  if (std::ranges::min(ConstantValues<int8_t>(op.input(1))) < 0 &&
      !FitsShiftCut(PreluArithmeticOf(op).negative_shift)) {
    return kFarApart;
  }
  return std::nullopt;
}

// The slopes are an `input` too, since AMD's library gives an op that it does not know no other.
Int8Def Prelu() {
  return {{.type = "prelu-fix",
           .doc = "int8 PReLU or leaky ReLU. The second input holds one slope, or one a channel.",
           .args = {{.min = 2, .max = 2}},
           .infer = InferPrelu,
           .prepare = PreluKernel},
          {{"leaky-relu", NeedsGentleSlope, SolveWidening, SameChannels, kWithin, LowerLeaky},
           {"parametric-relu",
            NeedsChannelSlopes,
            SolvePrelu,
            PreluChannels,
            kWithin,
            LowerPrelu,
            {.slopes = true}}},
          PreluObstacle,
          {.pointwise = true}};
}

}  // namespace

std::vector<Int8Def> Elementwise() {
  return {Combining("eltwise-fix", "An int8 sum or product, with its activation.",
                    {{"add",
                      AlwaysFits,
                      SolveSum,
                      SameChannels,
                      kNeedsData,
                      LowerSum,
                      {},
                      {Activation::kRelu}},
                     {"mul", NeedsOneShape, SolveProduct, ProductChannels, kWithin, LowerProduct},
                     {"relu",
                      AlwaysFits,
                      SolveCopy,
                      SameChannels,
                      kCopies,
                      LowerRelu,
                      {.keeps_scale = true}}}),
          Combining("depthwise-fix", "The same, where one operand broadcasts.",
                    {{"mul", AlwaysFits, SolveProduct, ProductChannels, kWithin, LowerProduct}}),
          HardSigmoid(), Prelu()};
}

}  // namespace dpuforge::int8
