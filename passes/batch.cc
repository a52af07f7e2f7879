#include <algorithm>
#include <unordered_set>

#include "op_registry/array.h"
#include "op_registry/registry.h"
#include "op_registry/signature.h"
#include "op_registry/strides.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

bool NamesFirstAxis(const xir::Op& op) {
  const auto found = op.attrs().values().find("axis");
  if (found == op.attrs().values().end()) return false;
  const int* single = std::get_if<int>(&found->second);
  return std::ranges::any_of(single != nullptr ? xir::Ints{*single} : op.attr<xir::Ints>("axis"),
                             [&](int axis) { return NormalizeAxis(axis, op.input().rank()) == 0; });
}

// Whether equal blocks of the first axis go through the op on their own.
bool KeepsSamplesApart(const xir::Op& op, int batch) {
  const OpDef* def = FindOpDef(op.type());
  if (def == nullptr || op.shape()[0] % batch != 0) return false;
  if (IsInput(op)) return op.shape()[0] == batch;
  if (def->is_view()) return true;
  if (op.type() == "transpose") return op.attr<xir::Ints>("order")[0] == 0;
  const std::vector<xir::Op*> operands = Operands(op);
  const auto shared = [](const xir::Op* operand) { return IsConstant(*operand); };
  if (def->layout == Layout::kFixed ||
      (op.type() == "matmul" && op.input(1).rank() == 2 && !op.attr("transpose_a", false))) {
    return std::all_of(operands.begin() + 1, operands.end(), shared);
  }
  if (op.type() == "take" && shared(operands[1])) return !NamesFirstAxis(op);
  if (op.type() == "pad")
    return op.attr<xir::Ints>("paddings")[0] + op.attr<xir::Ints>("paddings")[1] == 0;
  if (op.type() == "strided_slice" &&
      (op.attr<xir::Ints>("strides")[0] != 1 || op.attr<xir::Ints>("begin")[0] != 0))
    return false;
  const bool stacked = op.type() == "matmul" && op.rank() > 2 && operands.size() == 2;
  if ((def->layout == Layout::kNone && !stacked) || NamesFirstAxis(op)) return false;
  return std::ranges::all_of(operands, [&](const xir::Op* operand) {
    if (shared(operand))
      return def->layout == Layout::kAny &&
             (operand->rank() < op.rank() || operand->shape()[0] == 1);
    return operand->rank() >= op.rank() && operand->shape()[0] == op.shape()[0];
  });
}

}  // namespace

void ReduceBatchToOne(xir::Graph& graph) {
  const Signature signature = SignatureOf(graph);
  if (signature.inputs.empty()) return;
  const int batch = signature.inputs[0].op->shape()[0];
  const auto has_batch = [&](const Port& port) {
    return port.shape.size() > 1 && port.shape[0] == batch &&
           (port.order.empty() || port.order[0] == 0) && !IsConstant(*port.op);
  };
  const auto from_inputs = [](const Port& port) { return !IsConstant(port.op->input()); };
  if (batch == 1 || !std::ranges::all_of(signature.inputs, has_batch) ||
      !std::ranges::all_of(signature.outputs, has_batch) ||
      !std::ranges::all_of(signature.outputs, from_inputs) ||
      !std::ranges::all_of(graph, [&](const xir::Op& op) {
        return IsConstant(op) || KeepsSamplesApart(op, batch);
      })) {
    return;
  }
  for (xir::Op* op : graph.ops()) {
    if (IsConstant(*op)) continue;
    op->output().shape[0] /= batch;
    if (op->type() == "strided_slice") {
      auto end = op->attr<xir::Ints>("end");
      end[0] = op->shape()[0];
      op->attrs().Set("end", end);
    }
    if (op->attrs().Has("shape")) op->attrs().Set("shape", op->shape());
  }
  for (const auto* ports : {&signature.inputs, &signature.outputs}) {
    for (Port port : *ports) {
      port.shape[0] = 1;
      SetPortLayout(*graph.Find(port.op->name()), port.shape, port.order);
    }
  }
}

}  // namespace dpuforge::passes
