// Reductions and normalisations.
#include <cmath>

#include "frontend/algebra/indexing.h"
#include "frontend/algebra/statistics.h"
#include "frontend/tflite/rules.h"

namespace dpuforge::frontend::tflite {
namespace {

using schema::Options;

constexpr double kLeastNorm = 1e-6;

Rule Reduction(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) {
            Ints axes = n.IntList(1);
            for (int& axis : axes) axis = n.x().Axis(axis);
            std::ranges::sort(axes);
            axes.erase(std::ranges::unique(axes).begin(), axes.end());
            if (axes.empty() || n.x().rank() == 0) return n.x();
            const bool keep = n.Options<schema::Reducer>(Options::Reducer).keep_axes();
            // Over the steps of a sequence, it is a pool of the map that 1-D layers work on.
            if (n.x().rank() == 3 && axes == Ints{1})
              return Squeeze(Reduce(type, Unsqueeze(n.x(), 1), {2}, keep), {1});
            return Reduce(type, n.x(), axes, keep);
          }};
}

Rule Extreme(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return FindExtreme(type, n.x(), n.Int(1), false); }};
}

Results Normalize(const Node& n) {
  return Activated(n.x() / Clamp(VectorNorm(n.x(), 2, {-1}, true), kLeastNorm, INFINITY),
                   n.Options<schema::Fused>(Options::L2Norm).activation());
}

}  // namespace

std::vector<Rule> ReductionRules() {
  return {
      Reduction("MEAN", "reduction_mean"),
      Reduction("SUM", "reduction_sum"),
      Reduction("REDUCE_PROD", "reduction_product"),
      Reduction("REDUCE_MAX REDUCE_ANY", "reduction_max"),
      Reduction("REDUCE_MIN REDUCE_ALL", "reduction_min"),
      Extreme("ARG_MAX", "argmax"),
      Extreme("ARG_MIN", "argmin"),
      {"TOPK_V2", [](const Node& n) { return Sort(n.x(), -1, Reshape(n.Input(1), {}), true); }},
      {"SOFTMAX",
       [](const Node& n) {
         const float beta = n.Options<schema::Softmax>(Options::Softmax).beta();
         return AlongAxis("softmax", n.x() * beta, -1);
       }},
      {"LOG_SOFTMAX", [](const Node& n) { return AlongAxis("log-softmax", n.x(), -1); }},
      {"CUMSUM",
       [](const Node& n) {
         const auto& o = n.Options<schema::Cumsum>(Options::Cumsum);
         return Scan("cumulative-sum", n.x(), n.Int(1), o.reverse(),
                     o.exclusive() ? OptionalValue(Whole(n.builder, 0)) : std::nullopt);
       }},
      {"L2_NORMALIZATION", Normalize},
      {"LOCAL_RESPONSE_NORMALIZATION",
       [](const Node& n) {
         const auto& o = n.Options<schema::LocalResponse>(Options::LocalResponse);
         return LocalResponse(n.x(), -1, CheckedCount(int64_t{2} * o.radius() + 1),
                              {o.bias(), o.alpha(), o.beta()});
       }},
  };
}

}  // namespace dpuforge::frontend::tflite
