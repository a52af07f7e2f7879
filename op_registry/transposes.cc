#include "op_registry/transposes.h"

#include <algorithm>

#include "op_registry/attributes.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"

namespace dpuforge {

xir::Op* MergeViews(xir::Op& op, Builder& builder) {
  const OpDef* def = FindOpDef(op.type());
  if (def == nullptr || !def->is_view() || op.data_type() == xir::kFixed8) return nullptr;
  const bool minimal = op.type() == "reshape" && op.inputs("shape").empty() &&
                       op.input().type() != "reshape" && op.input().shape() != op.shape();
  return minimal ? nullptr : &builder.Reshape(op.input(), op.shape());
}

xir::Op* MergeTransposes(xir::Op& op, Builder& builder) {
  if (!IsTranspose(op) || (!IsTranspose(op.input()) && !std::ranges::is_sorted(OrderOf(op))))
    return nullptr;
  return &builder.Transpose(op.input(), OrderOf(op));
}

xir::Op* FoldTransposeIntoDense(xir::Op& op, Builder& builder) {
  if (op.type() != "matmul" || !IsParameter(op.input(1)) || op.input(1).rank() != 2 ||
      op.attr("transpose_a", false) || !op.attr("transpose_b", false)) {
    return nullptr;
  }
  xir::Op& flat = op.input(0);
  if (flat.type() != "reshape" || !IsTranspose(flat.input())) return nullptr;
  const xir::Op& transpose = flat.input();
  xir::Op& weights = op.input(1);
  xir::Shape unflattened = transpose.shape();
  if (OrderOf(transpose)[0] != 0 ||
      transpose.output().elements() / unflattened[0] != weights.shape()[1])
    return nullptr;
  unflattened[0] = weights.shape()[0];
  std::vector<xir::Op*> operands = Operands(op);
  operands[0] = &builder.Reshape(transpose.input(), flat.shape());
  operands[1] = &builder.Reshape(
      builder.Transpose(builder.Reshape(weights, unflattened), InverseOrder(OrderOf(transpose))),
      weights.shape());
  return &Rebuild(op, builder, operands, op.attrs());
}

xir::Op* IdleTransposeToReshape(xir::Op& op, Builder& builder) {
  if (!IsTranspose(op)) return nullptr;
  xir::Ints long_axes = OrderOf(op);
  std::erase_if(long_axes, [&](int axis) { return op.input().shape()[axis] == 1; });
  return std::ranges::is_sorted(long_axes) ? &builder.Reshape(op.input(), op.shape()) : nullptr;
}

}  // namespace dpuforge
