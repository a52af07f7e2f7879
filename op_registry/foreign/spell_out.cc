#include "op_registry/foreign/spell_out.h"

#include "op_registry/model/compiled_model.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"

namespace dpuforge {
namespace {

// The factor by which `resize` takes an axis to that extent.
float FactorOf(const xir::Op& op, int axis) {
  const auto from = static_cast<float>(op.input().shape()[axis]);
  const auto to = static_cast<float>(op.shape()[axis]);
  return from * (to / from) == to ? to / from : (to + 0.5F) / from;
}

xir::Op* WithoutSizeArgument(xir::Op& op, Builder& builder) {
  const bool resizes = op.type() == "resize" && !op.inputs("size").empty();
  if (!resizes && (op.type() != "reshape" || op.inputs("shape").empty())) return nullptr;
  if (Infer(op) != TensorType{op.shape(), op.data_type()}) return nullptr;  // `Verify` says so.
  xir::Attrs attrs = op.attrs();
  if (resizes) {
    attrs.Set("scale", std::vector{FactorOf(op, 2), FactorOf(op, 1)});
  } else {
    attrs.Set("shape", op.shape());
  }
  xir::Op& heir = builder.Add(op.type(), {&op.input()}, attrs);
  if (heir.shape() != op.shape()) throw Error("{}: its size is too large", Where(op));
  TakeName(builder.graph(), heir, op);
  return &heir;
}

xir::Op* Expand(xir::Op& op, Builder& builder) {
  const OpDef* def = FindOpDef(op.type());
  if (def == nullptr || def->expand == nullptr) return nullptr;
  const size_t before = builder.graph().size();
  xir::Op& result = def->expand(op, builder);
  // The layer's name goes to the op that does its work.
  xir::Op* worker = &result;
  while (worker->type() == "reshape" || worker->type() == "transpose") worker = &worker->input();
  if (builder.graph().size() > before && worker->name().starts_with(op.name() + "/"))
    TakeName(builder.graph(), *worker, op);
  return &builder.Reshape(result, op.shape());
}

}  // namespace

bool IsForeignSource(const xir::Graph& graph) {
  return !IsWrittenByUs(graph) && !IsCompiled(graph);
}

void DropSizeArguments(xir::Graph& graph) { Sweep(graph, {WithoutSizeArgument}); }

void SpellOut(xir::Graph& graph) {
  DropSizeArguments(graph);
  Sweep(graph, {Expand});
}

}  // namespace dpuforge
