#include "op_registry/rewrite.h"

#include "base/interrupt.h"
#include "base/text.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"

namespace dpuforge {
namespace {

// Rewrites ask whether a tensor has other users, so dead ones must go at once.
void RemoveIfDead(xir::Graph& graph, const xir::Op& start) {
  std::vector<std::string> candidates = {start.name()};
  while (!candidates.empty()) {
    xir::Op* op = graph.Find(candidates.back());
    candidates.pop_back();
    if (op == nullptr || !op->users().empty() || IsInput(*op) || IsOutput(*op)) continue;
    for (const xir::Op* producer : op->producers()) candidates.push_back(producer->name());
    graph.Remove(*op);
  }
}

xir::Op* RewriteOnce(xir::Graph& graph, xir::Op& op, std::initializer_list<Rewrite> rewrites) {
  for (const Rewrite rewrite : rewrites) {
    Builder builder(graph, op);
    xir::Op* replacement = rewrite(op, builder);
    if (replacement == nullptr || replacement == &op) continue;
    if (replacement->shape() != op.shape() || replacement->data_type() != op.data_type()) {
      throw InternalError("a rewrite changed {} from {} to {}", Where(op), ListText(op.shape()),
                          ListText(replacement->shape()));
    }
    xir::Op* source = replacement;
    while (source->type() == "reshape" || source->type() == "transpose") source = &source->input();
    source->attrs().CopyFrom(op.attrs(), std::array{kGridAttr});
    xir::Graph::ReplaceUses(op, *replacement);
    RemoveIfDead(graph, op);
    return replacement;
  }
  return nullptr;
}

}  // namespace

void Sweep(xir::Graph& graph, std::initializer_list<Rewrite> rewrites) {
  RemoveDeadOps(graph);
  // A rewrite removes only its op and ops before it, so the rest of the snapshot stays valid.
  for (xir::Op* op : graph.ops()) {
    CheckInterrupt();
    while (op != nullptr && !IsOutput(*op) && !op->users().empty())
      op = RewriteOnce(graph, *op, rewrites);
  }
  RemoveDeadOps(graph);
}

xir::Op& Rebuild(xir::Op& op, Builder& builder, const std::vector<xir::Op*>& operands,
                 xir::Attrs attrs) {
  xir::Op& rebuilt = builder.Apply(op.type(), operands, std::move(attrs));
  TakeName(builder.graph(), rebuilt, op);
  return rebuilt;
}

}  // namespace dpuforge
