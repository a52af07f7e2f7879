// Lowers the operators that work element by element.
#include <algorithm>

#include "compiler/lower/lowering.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

// An operand in the shape of the result. Steps of 0 repeat rows and pixels, but not lanes.
Place Broadcast(Lowering& lowering, const xir::Op& operand) {
  Place place = lowering.storage.PlaceOf(operand);
  const int channels = lowering.op.shape().back();
  if (place.shape.back() != channels) {
    xir::Shape shape = place.shape;
    shape.back() = channels;
    const Place widened = lowering.storage.AddTemporary(shape);
    lowering.Select(ViewOf(place), ViewOf(widened), std::vector<int>(channels));
    place = widened;
  }
  return place.BroadcastTo(lowering.op.shape());
}

bool IsOnePixel(const View& view) {
  return (view.height == 1 || view.row_step == 0) && (view.width == 1 || view.pixel_step == 0);
}

// A constant whose rows are all alike need not be loaded again for each.
View WithoutRepeats(const View& view, const Storage& storage) {
  if (view.buffer != kConstantBuffer || !view.has_dense_rows()) return view;
  const auto row = [&](int y) {
    return storage.constants().bytes().substr(view.At(y, 0, 0),
                                              static_cast<size_t>(view.width) * view.channels);
  };
  for (int y = 1; y < view.height; ++y) {
    if (row(y) != row(0)) return view;
  }
  return view.Rows(0, view.height, 0);
}

// AMD's compiler gives no ELEW more than two operands, and a chain of them would round twice. So
// the operands are laid side by side under one depthwise kernel.
void AddLongSum(Lowering& lowering, const EltwiseArithmetic& sum, std::span<const View> operands,
                const View& to) {
  const int count = static_cast<int>(operands.size());
  const View joined = lowering.Temporary(to.height, to.width * count, to.channels);
  const int scale = std::max(std::ranges::max(sum.read_shifts), -sum.shift);
  std::vector<int8_t> weights;
  for (int k = 0; k < count; ++k) {
    lowering.Copy(operands[k], joined.Columns(k, to.width, count));
    weights.insert(weights.end(), to.channels,
                   static_cast<int8_t>(1 << (scale - sum.read_shifts[k])));
  }
  lowering.layers.push_back({.unit = Unit::kAlu,
                             .inputs = {joined},
                             .output = to,
                             .columns = {.stride = count, .phases = {{{count, 0}}}},
                             .weights = lowering.storage.AddConstant(weights, 1, count),
                             .biases = lowering.Zeros(to.channels),
                             .stage = {0, sum.shift + scale, sum.activation}});
}

void LowerEltwise(Lowering& lowering) {
  const EltwiseArithmetic arithmetic = EltwiseArithmeticOf(lowering.op);
  std::vector<Place> places;
  for (const xir::Op* operand : lowering.op.inputs())
    places.push_back(Broadcast(lowering, *operand));
  places.push_back(lowering.storage.PlaceOf(lowering.op));
  std::vector<std::vector<View>> parts;
  for (const std::vector<View>& slab : Slabs(places))
    std::ranges::move(lowering.InSeveralRows(slab), std::back_inserter(parts));
  for (std::vector<View>& operands : parts) {
    const View to = operands.back();
    operands.pop_back();
    for (View& operand : operands) operand = WithoutRepeats(operand, lowering.storage);
    const auto gate = std::ranges::find_if(operands, IsOnePixel);
    if (operands.size() > 2) {
      AddLongSum(lowering, arithmetic, operands, to);
    } else if (arithmetic.multiply && arithmetic.shift >= 0 && gate != operands.end() &&
               !IsOnePixel(to)) {
      // Squeeze and excitation, as AMD's compiler does it: the gate becomes depthwise weights.
      lowering.layers.push_back({.unit = Unit::kAlu,
                                 .inputs = {operands[gate == operands.begin() ? 1 : 0]},
                                 .output = to,
                                 .weights = gate->Rows(0, 1).Columns(0, 1),
                                 .stage = {0, arithmetic.shift, arithmetic.activation},
                                 .mode = dpu::AluMode::kDepthwiseNoBias});
    } else {
      lowering.layers.push_back(
          {.inputs = operands,
           .output = to,
           .stage = {.activation = arithmetic.activation},
           .multiply = arithmetic.multiply,
           .read_shifts = {arithmetic.read_shifts.front(), arithmetic.read_shifts.back()},
           .write_shift = arithmetic.shift});
    }
  }
}

void LowerPrelu(Lowering& lowering) {
  const PreluArithmetic shifts = PreluArithmeticOf(lowering.op);
  const View from = lowering.input();
  const View to = lowering.output();
  const std::span<const int8_t> given = ConstantValues<int8_t>(lowering.op.input(1));
  std::vector<int8_t> slopes(given.begin(), given.end());
  slopes.resize(to.channels, given[0]);
  Layer prelu = {.unit = Unit::kAlu,
                 .inputs = {from},
                 .output = to,
                 .weights = lowering.storage.AddConstant(slopes, 1, 1),
                 .mode = dpu::AluMode::kPrelu,
                 .write_shift = shifts.positive_shift,
                 .negative_shift = shifts.negative_shift};
  if (std::ranges::min(slopes) >= 0) return lowering.layers.push_back(prelu);

  // What the hardware does with a negative slope is not known. So each sign is computed on its own;
  // one of the two results is 0, which makes their sum exact.
  const View weights = prelu.weights;
  const View negatives = lowering.TemporaryLike(to);
  const View scaled = lowering.TemporaryLike(to);
  const View positives = lowering.TemporaryLike(to);
  prelu.output = negatives;
  prelu.weights = lowering.storage.AddConstant(std::vector<int8_t>(to.channels, 1), 1, 1);
  prelu.write_shift = dpu::kMaxElewShift;
  prelu.negative_shift = 0;
  lowering.layers.push_back(prelu);
  lowering.layers.push_back({.unit = Unit::kAlu,
                             .inputs = {negatives},
                             .output = scaled,
                             .weights = weights,
                             .stage = {.shift_cut = shifts.negative_shift},
                             .mode = dpu::AluMode::kDepthwiseNoBias});
  lowering.layers.push_back({.inputs = {from},
                             .output = positives,
                             .stage = {.activation = dpu::Activation::kRelu},
                             .write_shift = shifts.positive_shift});
  lowering.layers.push_back({.inputs = {scaled, positives}, .output = to});
}

void LowerHardSigmoid(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  lowering.HardSigmoid(lowering.input(), lowering.output(), PositionOf(op.input()),
                       dpu::kSixthShift + RescaleShift(op.input(), op));
}

}  // namespace

Rows ElementwiseRows() {
  return {{"eltwise-fix", LowerEltwise},
          {"depthwise-fix", LowerEltwise},
          {"prelu-fix", LowerPrelu},
          {"hard-sigmoid-fix", LowerHardSigmoid}};
}

}  // namespace dpuforge::compiler
