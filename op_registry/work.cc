#include "op_registry/work.h"

#include <algorithm>

#include "base/math.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"

namespace dpuforge {
namespace {

using enum Effort;

Work ConvolutionWork(const xir::Op& op) {
  const ConvShape conv = ReadConvShape(op);
  const Window& window = conv.window;
  const double phases = window.transposed ? 1.0 * window.h.stride * window.w.stride : 1;
  const double taps = Elements(op) * window.taps() / phases;
  const bool fixed = IsFixedPoint(op);
  // The input is staged, and each sum is finished.
  Work work({{kByteStep, 2 * Bytes(op.input())}, {fixed ? kInt8Step : kVectorStep, Elements(op)}});
  if (conv.depthwise) {
    work.Add(fixed ? kInt8Tap : kVectorStep, taps);
  } else {
    const auto lanes = static_cast<double>(RoundUp(conv.group_outputs(), kSumLanes));
    work.Add(fixed ? kInt8Product : kFloatProduct,
             taps * conv.group_inputs() * lanes / conv.group_outputs());
  }
  return work;
}

// The int8 kernel combines the rows first.
Work PoolWork(const xir::Op& op) {
  const Window window = ReadWindow(op);
  if (!IsFixedPoint(op)) return {kVectorStep, 2 * Elements(op) * window.taps()};
  const double steps =
      Elements(op) * (1.0 * window.h.kernel * window.w.input / window.w.output + window.w.kernel);
  return {PoolArithmeticOf(op).average ? kVectorStep : kByteStep, steps};
}

Work Arithmetic(const xir::Op& op, const OpDef& def) {
  if (def.work != nullptr) return def.work(op);
  if (def.window.family == WindowKind::kConvolution) return ConvolutionWork(op);
  if (def.window.family == WindowKind::kPool) return PoolWork(op);
  if (Int8TraitsOf(op).pointwise) {
    const auto operands = static_cast<double>(op.inputs().size());
    // Only two operands have a tuned kernel.
    return operands > 2 ? Work(kScalarStep, (operands + 2) * Elements(op))
                        : PerResult<kInt8Step>(op);
  }
  if (op.type() == "ramps-fix")
    return {kInt8Step, Elements(op) * (RampsArithmeticOf(op).count + 1)};
  double most = Elements(op);
  for (const xir::Op* operand : op.producers()) most = std::max(most, Elements(*operand));
  return {kScalarStep, most};
}

}  // namespace

Work WorkOf(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  if (def != nullptr && !def->prepare) return {};
  Work work = def != nullptr ? Arithmetic(op, *def) : Work(kByteStep, Bytes(op));
  if (work.bytes > 0) return work;
  work.bytes = Bytes(op);
  for (const xir::Op* operand : op.producers()) work.bytes += Bytes(*operand);
  return work;
}

Work CopyWork(double elements, xir::DataType type, int64_t run) {
  const double bytes = elements * type.bytes();
  Work work = run > 1
                  ? Work({{kByteStep, bytes}, {kScalarStep, elements / static_cast<double>(run)}})
                  : Work(kStridedMove, elements);
  work.bytes = 2 * bytes;
  return work;
}

Work CopyWork(const xir::Shape& shape, const Strides& strides, xir::DataType type) {
  const Walk walk(shape, {strides});
  return CopyWork(static_cast<double>(xir::ElementCount(shape)), type,
                  walk.run_steps()[0] == 1 ? walk.run_length() : 1);
}

Work TransposeWork(const xir::Shape& input, const xir::Ints& order, xir::DataType type) {
  return CopyWork(Permuted(input, order), Permuted(DenseStrides(input), order), type);
}

}  // namespace dpuforge
