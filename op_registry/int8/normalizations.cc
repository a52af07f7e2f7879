// Softmax, LayerNorm and GroupNorm from int8 to int8. They run on the CPU.
#include <algorithm>
#include <array>

#include "op_registry/int8/families.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/norms.h"
#include "op_registry/numeric/shares.h"

namespace dpuforge::int8 {
namespace {

void SumPowers(std::span<const int8_t> row, const int32_t* hidden, const PowerTable& powers,
               int32_t* sums) {
  const auto counts = [&](size_t i) { return hidden == nullptr || hidden[i] == 0; };
  int8_t largest = INT8_MIN;
  for (size_t i = 0; i < row.size(); ++i) largest = counts(i) ? std::max(largest, row[i]) : largest;
  int32_t sum = 0;
  for (size_t i = 0; i < row.size(); ++i) sums[i] = sum += counts(i) ? powers[largest - row[i]] : 0;
}

Kernel Sharing(const xir::Op& op) {
  const Shares shares = Shares::Of(op);
  std::vector<PowerTable> powers;
  powers.reserve(shares.scales.size());
  for (const float scale : shares.scales) powers.push_back(PowersAt(PositionOf(op.input()), scale));
  return [shares, powers, position = op.attr<int>("position")](const Call& call) {
    const auto share = [&](int64_t first, int64_t count) {
      std::vector<int32_t> sums(shares.length);
      for (int64_t row = first; row < first + count; ++row) {
        const int64_t at = row * shares.length;
        SumPowers({call.In<int8_t>() + at, sums.size()}, shares.HiddenIn(row),
                  powers[shares.HeadOf(row)], sums.data());
        ShareOut(sums.data(), shares.length, position, call.Out<int8_t>() + at);
      }
    };
    ForEachChunk(call.pool, shares.rows, share, shares.length);
  };
}

// No probability is above 1, so a wider range would only waste levels.
void SolveShares(LayerPositions& layer) {
  layer.output = std::clamp(layer.output, kLevelPosition, kMaxSharePosition);
}

xir::Op* LowerShares(Int8Rewrite& layer) {
  if (layer.position < 0 || layer.position > kMaxSharePosition) return nullptr;
  xir::Attrs attrs = {{"axis", AxisOf(layer.op)}, {"position", layer.position}};
  attrs.CopyFrom(layer.op.attrs(), std::array<std::string_view, 2>{"scales", "hidden"});
  return layer.Emit(std::move(attrs));
}

Int8Def Softmax() {
  return {ops::AttentionSoftmax("attention-softmax-fix", "`attention-softmax` in int8.",
                                xir::kFixed8, Sharing),
          {{.from = "attention-softmax",
            .why_float = AlwaysFits,
            .solve = SolveShares,
            .channels = NoGains,
            .range = RangeRule::kNeedsData,
            .lower = LowerShares,
            .traits = {.on_cpu = true},
            .settle = [](const Calibrated& layer,
                         xir::Attrs& attrs) { attrs.Set("position", layer.position); }}},
          [](const xir::Op&, const dpu::Target&) -> Reason { return "the DPU has no exponential"; },
          {[](const xir::Op& /*op*/, bool /*inputs_are*/) { return true; }}};
}

Kernel Normalizing(const xir::Op& op) {
  const dpu::Activation activation = ActivationOf(op);
  if (activation != dpu::Activation::kNone && activation != dpu::Activation::kRelu)
    throw Error("it has no activation but ReLU");
  return [norm = Norm::Of(op).InSteps(PositionOf(op.input()), PositionOf(op)),
          lowest = static_cast<int8_t>(IsRelu(activation) ? 0 : INT8_MIN)](const Call& call) {
    Normalize(norm, call.In<int8_t>(), lowest, call.Out<int8_t>(), call.pool);
  };
}

// Its scales undo the gains of its input, and it can give its result any others.
ChannelFlow FreeGains(const xir::Op& /*op*/, size_t /*operand*/) {
  return {.is_factor = true, .is_undone = true};
}

void TakeGains(const Calibrated& layer, xir::Attrs& attrs) {
  const auto combined = [&](std::string_view name, const std::vector<float>& gains, auto combine) {
    auto values = attrs.Get<std::vector<float>>(name);
    std::ranges::transform(values, gains, values.begin(), combine);
    return values;
  };
  attrs.Set("scales", RoundedScales(combined("scales", layer.input_gains, std::divides())));
  for (const char* name : {"gains", "offsets"})
    attrs.Set(name, combined(name, layer.output_gains, std::multiplies()));
}

xir::Op* LowerNorm(Int8Rewrite& layer) {
  constexpr std::array<std::string_view, 5> kShared = {"scales", "gains", "offsets", "epsilon",
                                                       "num_groups"};
  xir::Attrs attrs;
  attrs.CopyFrom(layer.op.attrs(), kShared);
  SetActivation(attrs, layer.activation);
  return layer.Emit(std::move(attrs));
}

Int8Def Normalization(const char* type, const char* doc, std::string_view from, bool in_groups) {
  return {ops::ScaledNorm(type, doc, xir::kFixed8, in_groups, Normalizing),
          {{.from = from,
            .why_float = AlwaysFits,
            .solve = AnyPositions,
            .channels = FreeGains,
            .range = RangeRule::kNeedsData,
            .lower = LowerNorm,
            .traits = {.on_cpu = true},
            .fuses = {dpu::Activation::kRelu},
            .settle = TakeGains}},
          [](const xir::Op&, const dpu::Target&) -> Reason { return "the DPU has no square root"; },
          {[](const xir::Op& op, bool /*inputs_are*/) { return IsRelu(ActivationOf(op)); }}};
}

}  // namespace

std::vector<Int8Def> Normalizations() {
  return {Softmax(),
          Normalization("layer-norm-fix", "`scaled-layer-norm` in int8, with its ReLU.",
                        "scaled-layer-norm", false),
          Normalization("group-norm-fix", "`scaled-group-norm` in int8, with its ReLU.",
                        "scaled-group-norm", true)};
}

}  // namespace dpuforge::int8
