#include "op_registry/foreign/weighted_sums.h"

#include <algorithm>
#include <cmath>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/window.h"

namespace dpuforge {
namespace {

using dpu::Activation;

constexpr int kUnitPosition = 6;  // The finest at which int8 holds 1.

// The `fix` whose values an op has, or null.
const xir::Op* GridOf(xir::Op& op) {
  const xir::Op& source = BeforeReshape(op);
  return source.type() == "fix" ? &source : nullptr;
}

auto Fixing(Builder& builder) {
  return [&builder](xir::Op& op, int position) -> xir::Op& {
    return builder.Add("fix", {&op}, FixAttrs(position));
  };
}

xir::Op& AsMap(xir::Op& op, Builder& builder) {
  const int channels = op.shape().back();
  if (op.rank() == 4) return op;
  return builder.Reshape(op, {1, 1, static_cast<int>(op.output().elements() / channels), channels});
}

// A map times 2^-shift, with a sign, and perhaps a bias.
xir::Op& Scaled(xir::Op& map, float sign, int shift, Builder& builder, OnGrid on_grid,
                xir::Op* bias = nullptr) {
  const int channels = map.shape().back();
  xir::Op& weights =
      builder.Floats({1, 1, 1, channels}, std::vector(channels, std::ldexp(sign, -shift)));
  std::vector<xir::Op*> operands = {&map, &on_grid(weights, kUnitPosition + shift)};
  if (bias != nullptr) operands.push_back(bias);
  return builder.Add("depthwise-conv2d", operands, Window().ToAttrs());
}

// One operand is a constant for all channels or for each.
xir::Op* WithConstant(const xir::Op& op, Builder& builder) {
  const int side = IsParameter(op.input(0)) ? 0 : 1;
  const xir::Op& constant = op.input(side);
  const int channels = op.shape().back();
  if (constant.type() != "fix" || op.input(1 - side).shape() != op.shape() ||
      constant.output().elements() != constant.shape().back() || !RoundsAsDpu(constant))
    return nullptr;
  const double scale = std::ldexp(1.0, PositionOf(constant));
  const std::span<const float> values = ConstantValues<float>(constant.input());
  const bool subtracts = op.type() == "sub";
  std::vector<float> offsets(channels);
  for (int c = 0; c < channels; ++c) {
    const int level = dpu::Quantize(values[c % values.size()], scale);
    if (subtracts && side == 1 && level == INT8_MIN) return nullptr;
    offsets[c] = static_cast<float>((subtracts && side == 1 ? -level : level) / scale);
  }
  if (PositionOf(constant) > PositionOf(*GridOf(op.input(1 - side))) + kUnitPosition)
    return nullptr;
  return &Scaled(AsMap(op.input(1 - side), builder), subtracts && side == 0 ? -1 : 1, 0, builder,
                 Fixing(builder),
                 &Fixing(builder)(builder.Floats({channels}, offsets), PositionOf(constant)));
}

// A convolution multiplies each input channel with each output's weights, so a wide pixel is cut
// into several.
int RunOfChannels(int channels) {
  constexpr int kWidest = 64;
  if (channels <= kWidest) return channels;
  for (const int run : {16, 32, 8, 24, 48}) {
    if (channels % run == 0) return run;
  }
  return channels;
}

xir::Op* Convolution(const xir::Op& sum, Activation activation, Builder& builder) {
  const bool adds = sum.type() == "add";
  if (!adds && sum.type() != "sub") return nullptr;
  if (adds && (activation == Activation::kNone || activation == Activation::kRelu)) return nullptr;
  if (GridOf(sum.input(0)) == nullptr || GridOf(sum.input(1)) == nullptr) return nullptr;
  const auto constants =
      std::ranges::count_if(sum.inputs(), [](const xir::Op* input) { return IsParameter(*input); });
  if (constants == 0) {
    return SumAsConvolution(sum,
                            {PositionOf(*GridOf(sum.input(0))), PositionOf(*GridOf(sum.input(1)))},
                            builder, Fixing(builder));
  }
  // Few DPUs have a leaky ReLU in the depthwise engine.
  return constants == 1 && activation != Activation::kLeakyRelu ? WithConstant(sum, builder)
                                                                : nullptr;
}

}  // namespace

xir::Op* SumAsConvolution(const xir::Op& op, std::array<int, 2> positions, Builder& builder,
                          OnGrid on_grid) {
  constexpr int kMaxRun = 1024;
  const int run = RunOfChannels(op.shape().back());
  const int fine = std::ranges::max(positions);
  const int gap = fine - std::ranges::min(positions);
  if (op.input(0).shape() != op.input(1).shape() || gap > kUnitPosition || run > kMaxRun)
    return nullptr;
  std::vector<xir::Op*> pieces;
  std::vector<float> weights(size_t{2} * run * run);
  for (int k = 0; k < 2; ++k) {
    xir::Op* map = &AsMap(op.input(k), builder);
    // The same bytes on the finer grid, as a concat would otherwise shift them.
    if (positions[k] < fine) map = &on_grid(Scaled(*map, 1, gap, builder, on_grid), fine);
    const xir::Shape& shape = map->shape();
    pieces.push_back(
        &builder.Reshape(*map, {shape[0], shape[1], shape[2] * (shape[3] / run), run}));
    const float sign = k == 1 && op.type() == "sub" ? -1 : 1;
    for (int c = 0; c < run; ++c)
      weights[(2 * c + k) * run + c] = std::ldexp(sign, fine - positions[k]);
  }
  return &builder.Add(
      "conv2d",
      {&on_grid(builder.Add("concat", pieces, {{"axis", 3}}), fine),
       &on_grid(builder.Floats({run, 1, 1, 2 * run}, weights), kUnitPosition - gap)},
      Window().ToAttrs());
}

xir::Op* SumToConvolution(xir::Op& op, Builder& builder) {
  const std::optional<Activation> activation = AsActivation(op);
  if (!activation && op.only_user() != nullptr && AsActivation(*op.only_user())) return nullptr;
  xir::Op& sum = activation ? op.input() : op;
  xir::Op* layer = nullptr;
  if (activation == Activation::kRelu6 && GridOf(sum) != nullptr) {
    layer = &Scaled(AsMap(sum, builder), 1, 0, builder, Fixing(builder));
  } else if (!activation || sum.only_user() != nullptr) {
    layer = Convolution(sum, activation.value_or(Activation::kNone), builder);
    if (layer != nullptr) TakeName(builder.graph(), *layer, sum);
  }
  if (layer == nullptr) return nullptr;
  if (activation) layer = &builder.Add(op.type(), {layer}, op.attrs());
  return &builder.Reshape(*layer, op.shape());
}

}  // namespace dpuforge
