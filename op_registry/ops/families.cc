#include "op_registry/ops/families.h"

#include "base/error.h"
#include "op_registry/numeric/strides.h"

namespace dpuforge::ops {
namespace {

void Require(const xir::Op& input, xir::DataType type) {
  if (input.data_type() == type) return;
  throw Error("input '{}' is {} but must be {}", input.name(), input.data_type().name(),
              type.name());
}

}  // namespace

TensorType DeclaredType(const xir::Op& op) {
  return {op.attr<xir::Ints>("shape"), xir::ParseDataType(op.attr<std::string>("data_type"))};
}

TensorType SameAsInput(const xir::Op& op) { return {op.input().shape(), op.input().data_type()}; }

TensorType SameFloats(const xir::Op& op) {
  RequireType(op, xir::kFloat32);
  return SameAsInput(op);
}

void RequireType(const xir::Op& op, xir::DataType type) {
  for (const xir::Op* input : op.producers()) Require(*input, type);
}

void RequireInputType(const xir::Op& op, size_t index, xir::DataType type) {
  Require(op.input(index), type);
}

void RequireNumbers(const xir::Op& op) {
  RequireType(op, op.input().data_type() == xir::kInt64 ? xir::kInt64 : xir::kFloat32);
}

Kernel Copying(StridedCopy copy) {
  return [copy = std::move(copy)](const Call& call) { copy(call.inputs[0], call.output); };
}

xir::Shape BroadcastInputs(const xir::Op& op) {
  xir::Shape shape;
  for (const xir::Op* input : op.inputs()) shape = BroadcastShape(shape, input->shape());
  return shape;
}

}  // namespace dpuforge::ops
