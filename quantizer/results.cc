#include "quantizer/results.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "op_registry/signature.h"

namespace dpuforge::quantizer {
namespace {

using OpSet = std::unordered_set<const xir::Op*>;

// The integers that are made of floats, and all that follows from them up to the next layer.
OpSet Choices(const xir::Graph& graph, const OpSet& heads) {
  OpSet chosen;
  for (const xir::Op& op : graph) {
    const auto passes_on = [&](const xir::Op* source) {
      return chosen.contains(source) ||
             (op.data_type() != xir::kFloat32 && source->data_type() == xir::kFloat32 &&
              !IsConstant(*source));
    };
    if (!heads.contains(&op) && std::ranges::any_of(op.producers(), passes_on)) chosen.insert(&op);
  }
  return chosen;
}

}  // namespace

Results::Results(const xir::Graph& graph, const Plan& plan) {
  OpSet heads;
  OpSet tails;
  for (const Layer& layer : plan.layers) {
    heads.insert(layer.ops.head);
    tails.insert(layer.ops.tail);
  }
  const OpSet chosen = Choices(graph, heads);
  std::unordered_map<const xir::Op*, size_t> places;
  const auto place = [&](const xir::Op* op) {
    const auto [entry, is_new] = places.try_emplace(op, ops.size());
    if (is_new) ops.push_back(op);
    return entry->second;
  };
  const std::vector<Port> ports = SignatureOf(graph).outputs;
  for (const Port& port : ports) {
    Output& output = outputs.emplace_back(Output{port.name, {}, std::nullopt});
    OpSet seen;
    for (Ops open = {&port.op->input()}; !open.empty();) {
      const xir::Op* op = open.back();
      open.pop_back();
      if (!seen.insert(op).second || IsConstant(*op)) continue;
      if (chosen.contains(op) || op->type() == "reshape" || op->type() == "transpose" ||
          (op->type() == "concat" && !heads.contains(op))) {
        std::ranges::copy(op->producers(), std::back_inserter(open));
      } else {
        output.parts.push_back(place(op));
      }
    }
    if (output.parts.empty()) output.parts.push_back(place(&port.op->input()));
  }
  part_count = ops.size();
  for (size_t i = 0; i < ports.size(); ++i) {
    if (const xir::Op* value = &ports[i].op->input(); chosen.contains(value))
      outputs[i].chosen = place(value);
  }
  for (const xir::Op* op : ops) rounded.push_back(tails.contains(op));
}

}  // namespace dpuforge::quantizer
