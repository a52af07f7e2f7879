#include "quantizer/plan.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "op_registry/array.h"
#include "op_registry/registry.h"
#include "op_registry/signature.h"

namespace dpuforge::quantizer {
namespace {

using OpSet = std::unordered_set<const xir::Op*>;

// The ops from which a layer with weights can be reached through int8 forms alone.
OpSet LeadingToWeights(xir::Graph& graph) {
  OpSet leading;
  const std::vector<xir::Op*> ops = graph.ops();
  for (xir::Op* op : std::views::reverse(ops)) {
    const bool reshapes = op->type() == "reshape";
    if (!reshapes && WhyFloatOnly(*op)) continue;
    const xir::Op* tail = reshapes ? op : FuseFrom(*op).tail;
    if (HasWeights(*op) || std::ranges::any_of(tail->users(), [&](const xir::Op* user) {
          return leading.contains(user);
        }))
      leading.insert(op);
  }
  return leading;
}

class Planner {
 public:
  explicit Planner(xir::Graph& graph) : leading_(LeadingToWeights(graph)) {
    for (xir::Op* op : graph.ops()) {
      if (!results_.contains(op) && !WhyFloatOnly(*op) && IsWorthQuantizing(*op)) AddLayer(*op);
    }
  }

  Plan plan;

 private:
  [[nodiscard]] bool IsWorthQuantizing(const xir::Op& op) const {
    if (HasWeights(op)) return true;
    const auto count = [&](const auto& test) {
      return std::ranges::count_if(op.inputs(),
                                   [&](xir::Op* input) { return test(BeforeReshape(*input)); });
    };
    const auto from_dpu = count([&](const xir::Op& source) { return results_.contains(&source); });
    const auto from_outside = count([](const xir::Op& source) { return IsInput(source); });
    if (leading_.contains(&op)) return from_dpu + from_outside > 0;
    // Final results of different kinds, such as boxes and scores, must not share one scale.
    return op.type() != "concat" && op.type() != "mul" &&
           from_dpu + from_outside == std::ssize(op.inputs());
  }

  size_t PointOf(xir::Op& tensor) {
    const auto [entry, is_new] = points_.try_emplace(&tensor, plan.points.size());
    if (is_new) plan.points.push_back({tensor.name(), &tensor});
    return entry->second;
  }

  void AddLayer(xir::Op& head) {
    Layer layer = {FuseFrom(head), {}, {}, 0};
    for (xir::Op* operand : Operands(head)) {
      if (HasWeights(head) && !layer.inputs.empty()) {
        layer.parameters.push_back(
            {head.name() + (layer.parameters.empty() ? ".weights" : ".bias"), operand});
      } else {
        xir::Op& source = BeforeReshape(*operand);
        layer.inputs.push_back(PointOf(source));
      }
    }
    layer.output = PointOf(*layer.ops.tail);
    results_.insert(layer.ops.tail);
    plan.layers.push_back(std::move(layer));
  }

  OpSet leading_;
  OpSet results_;
  std::unordered_map<const xir::Op*, size_t> points_;
};

}  // namespace

Plan MakePlan(xir::Graph& graph) { return std::move(Planner(graph).plan); }

xir::Op& BeforeReshape(xir::Op& op) {
  return op.type() == "reshape" ? BeforeReshape(op.input()) : op;
}

}  // namespace dpuforge::quantizer
