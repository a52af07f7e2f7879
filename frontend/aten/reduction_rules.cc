#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

Rule Reduction(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) {
            return Reduce(type, n.self(), n.IntList("dim"), n.Flag("keepdim"));
          }};
}

}  // namespace

std::vector<Rule> ReductionRules() {
  return {
      Reduction("mean mean.dim", "reduction_mean"),
      Reduction("sum sum.dim_IntList", "reduction_sum"),
      Reduction("amax", "reduction_max"),
      {"softmax.int _softmax",
       [](const Node& n) {
         return Apply("softmax", {n.self()}, {{"axis", n.self().Axis(n.Int("dim"))}});
       }},
  };
}

}  // namespace dpuforge::frontend::aten
