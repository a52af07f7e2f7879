#include "quantizer/prepare/given_scales.h"

#include <algorithm>
#include <cmath>

#include "op_registry/foreign/weighted_sums.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"
#include "quantizer/statistics/histogram.h"

namespace dpuforge::quantizer {
namespace {

// As `kGridAttr` has it, and the coarsest step. Empty unless it is a rounding to a constant grid.
std::vector<float> GridOf(const xir::Op& op) {
  if (op.type() != "fake-quantize" || !IsConstant(op.input(1)) || !IsConstant(op.input(2)) ||
      op.shape() != op.input().shape()) {
    return {};
  }
  const auto [finest, coarsest] = std::ranges::minmax(ConstantValues<float>(op.input(1)));
  const auto [least_zero, most_zero] = std::ranges::minmax(ConstantValues<float>(op.input(2)));
  const float low = (op.attr<float>("min") - most_zero) * coarsest;
  const float high = (op.attr<float>("max") - least_zero) * coarsest;
  if (!std::isfinite(low) || !std::isfinite(high) || finest <= 0 || low >= high) return {};
  return {low, high, finest == coarsest ? finest : 0, coarsest};
}

GivenScale ScaleOfGrid(const std::vector<float>& grid) {
  GivenScale scale = {grid[0], grid[1], std::nullopt};
  const float step = grid[2];
  int exponent = 0;
  if (std::frexp(step, &exponent) == 0.5F && scale.low >= INT8_MIN * step &&
      scale.high <= INT8_MAX * step)
    scale.position = 1 - exponent;
  return scale;
}

xir::Op* TakeOut(xir::Op& op, Builder& builder) {
  const std::vector<float> grid = GridOf(op);
  if (grid.empty()) return nullptr;
  op.attrs().Set(kGridAttr, std::vector(grid.begin(), grid.end() - 1));
  op.input().attrs().CopyFrom(op.attrs(), std::array{kFirmGridAttr});

  // Other quantizers drop a ReLU that the grid's ends make up for.
  const xir::Op* source = &op.input();
  while (source->type() == "transpose" || source->type() == "reshape") source = &source->input();
  if (grid[0] != 0 || !(HasWeights(*source) || source->type() == "add")) return &op.input();
  return &builder.Add(std::abs(grid[1] - 6) <= grid[3] ? "relu6" : "relu", {&op.input()});
}

xir::Op* TakeOutUnlessFirm(xir::Op& op, Builder& builder) {
  return op.attrs().Has(kFirmGridAttr) ? nullptr : TakeOut(op, builder);
}

// A grid that is computed from each sample tells no range.
xir::Op* DropDynamic(xir::Op& op, Builder& /*builder*/) {
  const bool is_dynamic =
      op.type() == "fake-quantize" && !IsConstant(op.input(1)) && op.shape() == op.input().shape();
  return is_dynamic ? &op.input() : nullptr;
}

// Training has come to rely on a grid of six bits or fewer, so it is spelled out in layers.
// The levels are rounded on a grid that the DPU has, and a ReLU6 then limits them.
xir::Op* SpellOutCoarse(xir::Op& op, Builder& builder) {
  constexpr float kMostLevels = 64;
  if (GridOf(op).empty()) return nullptr;
  const float span = op.attr<float>("max") - op.attr<float>("min");
  if (span >= kMostLevels) return nullptr;
  const auto apply = [&](std::string_view type, xir::Op& a, xir::Op& b) -> xir::Op& {
    const bool is_idle =
        (type == "add" || type == "sub") && IsConstant(b) &&
        std::ranges::all_of(ConstantValues<float>(b), [](float x) { return x == 0; });
    return is_idle ? a : builder.Apply(type, {&a, &b});
  };
  const auto number = [&](float x) -> xir::Op& { return builder.Floats({1}, {x}); };
  xir::Op& step = op.input(1);
  xir::Op& first = apply("sub", number(op.attr<float>("min")), op.input(2));
  // The limits make a ReLU needless, which would keep the division out of the layer's weights.
  const bool drops_relu =
      op.input().type() == "relu" && std::ranges::min(ConstantValues<float>(first)) >= 0;
  xir::Op& levels = builder.Add(
      "fake-quantize",
      {&apply("div", drops_relu ? op.input().input() : op.input(), step), &number(1), &number(0)},
      {{"min", float{INT8_MIN}}, {"max", float{INT8_MAX}}});
  levels.attrs().Set(kFirmGridAttr, true);
  xir::Op& limited =
      builder.Add("relu6", {&apply("mul", apply("sub", levels, first), number(6 / span))});
  return &apply("add", apply("mul", limited, apply("mul", step, number(span / 6))),
                apply("mul", first, step));
}

// AMD's quantizers round such a sum only after its activation.
xir::Op* ActivatedSumToLayer(xir::Op& op, Builder& builder) {
  const std::optional<dpu::Activation> activation = AsActivation(op);
  if (!activation || activation == dpu::Activation::kRelu) return nullptr;
  const xir::Op& sum = op.input();
  if (sum.type() != "add" || sum.only_user() == nullptr || GivenScaleOf(sum) || !GivenScaleOf(op))
    return nullptr;
  std::array<int, 2> positions = {};
  for (size_t k = 0; k < 2; ++k) {
    const std::optional<GivenScale> given = GivenScaleOf(sum.input(k));
    if (!given || !given->position) return nullptr;
    positions[k] = *given->position;
  }
  xir::Op* layer =
      SumAsConvolution(sum, positions, builder, [](xir::Op& x, int position) -> xir::Op& {
        const float step = std::ldexp(1.0F, -position);
        x.attrs().Set(kGridAttr, std::vector{INT8_MIN * step, INT8_MAX * step, step});
        return x;
      });
  if (layer == nullptr) return nullptr;
  return &builder.Reshape(builder.Add(op.type(), {layer}, op.attrs()), op.shape());
}

}  // namespace

bool HasGivenScales(const xir::Graph& graph) {
  return std::ranges::count(graph, "fake-quantize", &xir::Op::type) > 0;
}

void TakeOutGivenScales(xir::Graph& graph) {
  Sweep(graph, {TakeOut});
  passes::Optimize(graph);
}

void TakeOutScalesForDpu(xir::Graph& graph) {
  Sweep(graph, {DropDynamic, SpellOutCoarse});
  Sweep(graph, {TakeOutUnlessFirm});
  passes::RecognizeDpuGates(graph);
  passes::Optimize(graph);
  Sweep(graph, {TakeOut});
  passes::AlignMapsWithVectors(graph);
  passes::CancelMoves(graph);
  Sweep(graph, {ActivatedSumToLayer});
}

std::optional<GivenScale> GivenScaleOf(const xir::Op& op) {
  const auto* grid = op.attrs().Find<std::vector<float>>(kGridAttr);
  if (grid == nullptr || grid->size() != 3) return std::nullopt;
  return ScaleOfGrid(*grid);
}

std::optional<GivenScale> ScaleOfRounding(const xir::Op& op) {
  const std::vector<float> grid = GridOf(op);
  return grid.empty() ? std::nullopt : std::optional(ScaleOfGrid(grid));
}

std::optional<int> ExactPosition(std::span<const float> values) {
  const auto [low, high] = std::ranges::minmax(values);
  const auto is_exact = [&](int position) {
    const double scale = std::ldexp(1.0, position);
    return std::ranges::all_of(values,
                               [&](float x) { return dpu::Quantize(x, scale) == x * scale; });
  };
  int position = WidestPosition(low, high);
  if ((low == 0 && high == 0) || !is_exact(position)) return std::nullopt;
  while (is_exact(position - 1)) --position;
  return position;
}

}  // namespace dpuforge::quantizer
