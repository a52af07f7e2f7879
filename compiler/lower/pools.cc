// Lowers pools. A large window's maximum is that of smaller maxima, which neighbours share.
#include <algorithm>

#include "compiler/lower/parcels.h"
#include "compiler/lower/windows.h"
#include "dpu/forms.h"
#include "dpu/timing.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::compiler {
namespace {

// How far the window reaches from its centre, if it is a square that keeps the map's size; or 0.
int RadiusOf(const Window& window) {
  const auto keeps = [&](const WindowAxis& axis) {
    return axis.kernel == 2 * window.h.pad_before + 1 && axis.pad_before == window.h.pad_before &&
           axis.stride == 1 && axis.dilation == 1 && axis.output == axis.input;
  };
  return keeps(window.h) && keeps(window.w) ? window.h.pad_before : 0;
}

// A 3x3 window, again and again. A pyramid of pools goes on from its last level.
void AddCascade(Lowering& lowering, const Layer& whole, Window window) {
  const int radius = RadiusOf(window);
  Layer step = whole;
  int reached = 0;
  for (const xir::Op* other : lowering.op.input().users()) {
    if (other->type() != lowering.op.type() || std::ranges::count(lowering.earlier_ops, other) == 0)
      continue;
    const PoolArithmetic pool = PoolArithmeticOf(*other);
    const int its_radius = RadiusOf(ReadWindow(*other));
    if (pool.average || pool.shift != 0 || its_radius <= reached || its_radius >= radius) continue;
    reached = its_radius;
    step.inputs = {lowering.storage.ViewOf(*other)};
  }
  for (WindowAxis* axis : {&window.h, &window.w}) {
    axis->kernel = 3;
    axis->pad_before = axis->pad_after = 1;
  }
  while (reached++ < radius) {
    step.output = reached == radius ? whole.output : lowering.TemporaryLike(whole.output);
    step.write_shift = reached == radius ? whole.write_shift : 0;
    AddWindowed(lowering, step, window);
    step.inputs = {step.output};
  }
}

// Along the rows, and then down the columns.
void AddSeparated(Lowering& lowering, Layer whole, Window window) {
  Layer across = whole;
  across.output =
      lowering.Temporary(whole.inputs[0].height, window.w.output, whole.output.channels);
  across.write_shift = 0;
  AddWindowed(lowering, across, {{.input = window.h.input, .output = window.h.input}, window.w});
  whole.inputs = {across.output};
  window.w = {.input = window.w.output, .output = window.w.output};
  AddWindowed(lowering, whole, window);
}

void LowerPool(Lowering& lowering) {
  const PoolArithmetic pool = PoolArithmeticOf(lowering.op);
  const Window window = ReadWindow(lowering.op);
  const Layer whole = {.unit = Layer::Unit::kAlu,
                       .inputs = {lowering.input()},
                       .output = lowering.output(),
                       .mode = pool.average ? dpu::AluMode::kAveragePool : dpu::AluMode::kMaxPool,
                       .multiplier = pool.multiplier,
                       .write_shift = pool.shift};
  if (pool.average || window.h.output == 1) {
    Ways ways = {[&] { AddWindowed(lowering, whole, window); }};
    if (SuitsParcels(window, lowering.op.shape()[0], lowering.target))
      ways.emplace_back([&] { AddWindowed(lowering, whole, window, true); });
    return lowering.Choose(ways);
  }
  const double separately = std::max<double>(window.w.kernel, dpu::kMinAluTaps) * window.h.stride +
                            std::max<double>(window.h.kernel, dpu::kMinAluTaps);
  if (2 * separately < window.taps() && MayEmit(lowering.target, dpu::Form::kMaxPoolColumn) &&
      MayEmit(lowering.target, dpu::Form::kMaxPoolOblong))
    return AddSeparated(lowering, whole, window);
  if (RadiusOf(window) > 1) return AddCascade(lowering, whole, window);
  AddWindowed(lowering, whole, window);
}

}  // namespace

Rows PoolRows() { return {{"pool-fix", LowerPool}}; }

}  // namespace dpuforge::compiler
