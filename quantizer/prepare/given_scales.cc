#include "quantizer/prepare/given_scales.h"

#include <algorithm>
#include <cmath>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/rewrite.h"
#include "quantizer/statistics/histogram.h"

namespace dpuforge::quantizer {
namespace {

xir::Op* TakeOut(xir::Op& op, Builder& builder) {
  if (op.type() != "fake-quantize" || !IsConstant(op.input(1)) || !IsConstant(op.input(2)) ||
      op.shape() != op.input().shape()) {
    return nullptr;
  }
  const auto [finest, coarsest] = std::ranges::minmax(ConstantValues<float>(op.input(1)));
  const auto [least_zero, most_zero] = std::ranges::minmax(ConstantValues<float>(op.input(2)));
  const float low = (op.attr<float>("min") - most_zero) * coarsest;
  const float high = (op.attr<float>("max") - least_zero) * coarsest;
  if (!std::isfinite(low) || !std::isfinite(high) || finest <= 0 || low >= high) return nullptr;
  op.attrs().Set(kGridAttr, std::vector{low, high, finest == coarsest ? finest : 0});

  // Other quantizers drop a ReLU that the grid's ends make up for.
  const xir::Op* source = &op.input();
  while (source->type() == "transpose" || source->type() == "reshape") source = &source->input();
  if (low != 0 || !(HasWeights(*source) || source->type() == "add")) return &op.input();
  return &builder.Add(std::abs(high - 6) <= coarsest ? "relu6" : "relu", {&op.input()});
}

}  // namespace

bool HasGivenScales(const xir::Graph& graph) {
  return std::ranges::count(graph, "fake-quantize", &xir::Op::type) > 0;
}

bool TakeOutGivenScales(xir::Graph& graph) {
  if (!HasGivenScales(graph)) return false;
  Sweep(graph, {TakeOut});
  return true;
}

std::optional<GivenScale> GivenScaleOf(const xir::Op& op) {
  const auto* grid = op.attrs().Find<std::vector<float>>(kGridAttr);
  if (grid == nullptr || grid->size() != 3) return std::nullopt;
  GivenScale scale = {(*grid)[0], (*grid)[1], std::nullopt};
  const float step = (*grid)[2];
  int exponent = 0;
  if (std::frexp(step, &exponent) == 0.5F && scale.low >= INT8_MIN * step &&
      scale.high <= INT8_MAX * step)
    scale.position = 1 - exponent;
  return scale;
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
