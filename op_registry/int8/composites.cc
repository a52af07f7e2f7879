// The activations that the DPU lacks, built from its ramps, sum and product.
#include <cmath>

#include "op_registry/int8/families.h"
#include "op_registry/numeric/bulk.h"

namespace dpuforge::int8 {
namespace {

Kernel RampsKernel(const xir::Op& op) {
  return [ramps = RampsArithmeticOf(op), count = op.output().elements(),
          channels = op.shape().back()](const Call& call) {
    const std::span<const int8_t> weights = ramps.weights.as<int8_t>();
    const std::span<const int8_t> biases = ramps.biases.as<int8_t>();
    ForEachChunk(call.pool, count, [&](int64_t first, int64_t size) {
      for (int64_t i = first; i < first + size; ++i) {
        const int64_t x{call.In<int8_t>()[i]};
        int8_t mean = 0;
        for (int64_t at = i % channels; at < std::ssize(weights); at += channels) {
          const int8_t level = ramps.stage.Finish(x * weights[at], biases[at]);
          mean = at < channels ? level : dpu::Requantize(mean + level, 1);
        }
        call.Out<int8_t>()[i] =
            ramps.kind.gates ? dpu::Requantize(x * mean, ramps.product_shift) : mean;
      }
    });
  };
}

struct Whole {
  int position;
  xir::Bytes values;
};

// At the coarsest position within the bounds at which int8 holds the numbers exactly.
std::optional<Whole> AsWhole(const std::vector<float>& numbers, int lowest, int highest) {
  for (int position = lowest; position <= highest; ++position) {
    const double scale = std::ldexp(1.0, position);
    std::vector<int8_t> values;
    for (const float number : numbers) {
      if (std::isnan(number) || dpu::Quantize(number, scale) != number * scale) break;
      values.push_back(dpu::Quantize(number, scale));
    }
    if (values.size() == numbers.size()) return Whole{position, xir::Bytes::Of(values)};
  }
  return std::nullopt;
}

xir::Op* LowerRamps(Int8Rewrite& layer) {
  const Ramps ramps = Ramps::Of(layer.op);
  const RampKind kind = RampKind::Of(layer.op);
  const int input = PositionOf(*layer.operands[0]);
  const auto weights = AsWhole(ramps.slopes, -input, dpu::kMaxConvShift - input);
  const auto biases = AsWhole(ramps.offsets, -1, 0);
  if (!weights || !biases || (!kind.gates && layer.position != kLevelPosition)) return nullptr;
  xir::Attrs attrs = kind.ToAttrs();
  attrs.Set("weights", weights->values);
  attrs.Set("biases", biases->values);
  attrs.Set("shift_cut", input + weights->position);
  attrs.Set("shift_bias", input + weights->position - biases->position + 1);
  return layer.Emit(std::move(attrs));
}

Reason RampsObstacle(const xir::Op& op, const dpu::Target& /*target*/) {
  const RampsArithmetic ramps = RampsArithmeticOf(op);
  return ramps.kind.gates && ramps.product_shift > dpu::kMaxElewShift ? Reason(kFarApart)
                                                                      : Reason();
}

void SolveGated(LayerPositions& layer) {
  LayerPositions product = {{layer.operands[0], kLevelPosition}, layer.output};
  SolveProduct(product);
  layer.output = product.output;
}

void SolveLevels(LayerPositions& layer) { layer.output = kLevelPosition; }

// The slopes undo each channel's gain, and only a product brings it back.
ChannelFlow UndoesGains(const xir::Op& /*op*/, size_t /*operand*/) { return {.is_undone = true}; }

Int8Form Fitted(std::string_view from, const Curve& curve) {
  return {.from = from,
          .why_float = AlwaysFits,
          .solve = curve.kind.gates ? SolveGated : SolveLevels,
          .channels = curve.kind.gates ? SameChannels : UndoesGains,
          .range = RangeRule::kWithin,
          .traits = {.gate = !curve.kind.gates && !curve.kind.is_signed},
          .curve = curve};
}

// A graph that has `ramps` is quantized already, so only the last rule is used.
Int8Form Given() {
  return {"ramps", AlwaysFits, SolveGated, NoGains, RangeRule::kWithin, LowerRamps};
}

}  // namespace

std::vector<Int8Def> Composites() {
  constexpr RampKind kGates = {.gates = true};
  return {{{.type = "ramps-fix",
            .doc = "`ramps` in int8, with `weights` and `biases` for each ramp and channel.",
            .infer =
                [](const xir::Op& op) {
                  ops::RequireType(op, xir::kFixed8);
                  return ops::SameAsInput(op);
                },
            .prepare = RampsKernel},
           {Given(), Fitted("swish", {kGates, 2.6F, 4.5F}), Fitted("gelu", {kGates, 1.5F, 3}),
            Fitted("gelu-tanh", {kGates, 1.5F, 3}), Fitted("mish", {kGates, 2.2F, 4.5F}),
            Fitted("hard-swish", {kGates, 3, 3, true}), Fitted("sigmoid", {{}, 2.6F, 5}),
            Fitted("tanh", {{.is_signed = true}, 1.3F, 2.8F})},
           RampsObstacle}};
}

}  // namespace dpuforge::int8
