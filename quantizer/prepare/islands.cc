#include "quantizer/prepare/islands.h"

#include <algorithm>
#include <unordered_set>

#include "base/disjoint_sets.h"
#include "op_registry/model/signature.h"
#include "quantizer/prepare/config.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

constexpr int64_t kProductsPerCrossing = 4;  // The CPU's work to convert and move one value.

struct Island {
  int64_t products = 0;
  int64_t crossing_values = 0;
  bool follows_layers = false;
  bool must_stay = false;
};

bool IsResult(const xir::Op& tensor) {
  return std::ranges::any_of(tensor.users(), [](const xir::Op* user) {
    return IsOutput(*user) ||
           ((user->type() == "reshape" || user->type() == "transpose") && IsResult(*user));
  });
}

}  // namespace

void KeepSmallIslandsFloat(xir::Graph& graph) {
  const Int8Plan plan = MakePlan(graph);
  DisjointSets joined(plan.points.size());
  for (const Int8Layer& layer : plan.layers) {
    for (const size_t input : layer.inputs) joined.Join(input, layer.output);
  }
  std::unordered_set<const xir::Op*> downstream;
  for (const xir::Op& op : graph) {
    const auto passes_on = [&](const xir::Op* source) { return downstream.contains(source); };
    if (HasWeights(op) || std::ranges::any_of(op.producers(), passes_on)) downstream.insert(&op);
  }
  std::vector<Island> islands(plan.points.size());
  for (size_t i = 0; const Point& point : plan.points) {
    Island& island = islands[joined.Find(i++)];
    if (point.crosses()) island.crossing_values += point.tensor->output().elements();
    island.follows_layers |= !point.layer && downstream.contains(point.tensor);
    if (!point.layer) continue;
    const Int8Layer& layer = plan.layers[*point.layer];
    island.products +=
        point.tensor->output().elements() * (layer.parameters.empty() ? 1 : Kernels(layer).size());
    island.must_stay |= IsResult(*point.tensor) || layer.head().attrs().Has(kOverridesAttr);
  }
  for (const Int8Layer& layer : plan.layers) {
    const Island& island = islands[joined.Find(layer.output)];
    if (island.follows_layers && !island.must_stay &&
        island.products <= kProductsPerCrossing * island.crossing_values)
      KeepFloat(
          *layer.ops.head,
          "it lies between steps on the CPU, and is too small to pay for a round trip to the DPU");
  }
}

}  // namespace dpuforge::quantizer
