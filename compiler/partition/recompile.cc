#include "compiler/partition/recompile.h"

#include <algorithm>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"

namespace dpuforge::compiler {

std::vector<KeptPart> RecoverParts(xir::Graph& graph) {
  RecoverConstants(graph);
  std::vector<KeptPart> parts;
  for (const DpuSubgraph& subgraph : DpuSubgraphsOf(graph)) {
    Part& part = parts.emplace_back(KeptPart{subgraph.name, {Device::kDpu, {}}}).part;
    for (const xir::Op* op : subgraph.ops) part.ops.push_back(graph.Find(op->name()));
  }
  return parts;
}

bool CanKeep(const std::vector<KeptPart>& parts, const dpu::Target& target) {
  return std::ranges::all_of(parts, [&](const KeptPart& kept) {
    return std::ranges::all_of(kept.part.ops, [&](const xir::Op* op) {
      return IsConstant(*op) || IsCrossing(*op) ||
             !WithContext(Where(*op), [&] { return WhyNotOnDpu(*op, target); });
    });
  });
}

void Dissolve(xir::Graph& graph) {
  AdoptSignature(graph);
  for (xir::Op* op : graph.ops()) {
    for (const char* name : {"reg_id", "ddr_addr", "location", "stride"})
      op->output().attrs.Erase(name);
    op->output().attrs.Erase(kKernelBanksAttr);
    op->attrs().Erase(kFaultyFormAttr);
    op->attrs().Erase(kQuickerOnCpuAttr);
    if (!IsCrossing(*op)) continue;
    if (op->type() == "download") op->input().output().name = op->output().name;
    xir::Graph::ReplaceUses(*op, op->input());
    graph.Remove(*op);
  }
}

}  // namespace dpuforge::compiler
