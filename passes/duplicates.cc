#include <algorithm>
#include <map>

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

xir::Attrs WithoutOrigin(const xir::Op& op) {
  xir::Attrs attrs = op.attrs();
  for (const std::string_view name : kOriginAttrs) attrs.Erase(name);
  return attrs;
}

}  // namespace

bool ComputeAlike(const xir::Op& a, const xir::Op& b) {
  return a.type() == b.type() && a.shape() == b.shape() && WithoutOrigin(a) == WithoutOrigin(b);
}

void MergeDuplicates(xir::Graph& graph) {
  std::map<std::pair<std::string, std::vector<xir::Op*>>, std::vector<xir::Op*>> earlier;
  for (xir::Op* op : graph.ops()) {
    if (op->inputs().empty() || IsOutput(*op) || FindOpDef(op->type()) == nullptr) continue;
    std::vector<xir::Op*>& alike = earlier[{op->type(), Operands(*op)}];
    const auto twin = std::ranges::find_if(
        alike, [&](const xir::Op* other) { return ComputeAlike(*other, *op); });
    if (twin == alike.end()) {
      alike.push_back(op);
    } else {
      xir::Graph::ReplaceUses(*op, **twin);
    }
  }
  RemoveDeadOps(graph);
}

}  // namespace dpuforge::passes
