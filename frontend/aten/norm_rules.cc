#include <cfloat>

#include "frontend/algebra/statistics.h"
#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

constexpr double kUsualEpsilon = 1e-5;

Affine AffineOf(const Node& n) { return {n.OptionalTensor("weight"), n.OptionalTensor("bias")}; }

// The `native_` forms also give the mean and the reciprocal deviation.
Results WithStatistics(const Node& n, const Value& result, const Value& x, const Ints& axes,
                       bool keep_axes) {
  if (n.results().size() == 1) return result;
  return {result, Reduce("reduction_mean", x, axes, keep_axes),
          1 / Function("sqrt", Variance(x, axes, keep_axes, 0) + n.Real("eps"))};
}

Results Batch(const Node& n) {
  const Value x = n.self();
  if (n.Has("running_mean") && !n.Flag("training") && !n.Flag("use_input_stats"))
    return BatchNorm(x, AffineOf(n), n.Tensor("running_mean"), n.Tensor("running_var"),
                     n.Real("eps"));
  const Ints axes = AllAxesBut(x, {1});
  const Value result = BatchNorm(x, AffineOf(n), Reduce("reduction_mean", x, axes, false),
                                 Variance(x, axes, false, 0), n.Real("eps"));
  return WithStatistics(n, result, x, axes, false);
}

Results Instance(const Node& n) {
  return n.Flag("use_input_stats")
             ? GroupNorm(n.self(), n.self().size(1), AffineOf(n), n.Real("eps"))
             : Batch(n);
}

Results Group(const Node& n) {
  const int groups = CheckedCount(n.Int(n.Has("group") ? "group" : "num_groups"));
  const Value result = GroupNorm(n.self(), groups, AffineOf(n), n.Real("eps", kUsualEpsilon));
  return WithStatistics(n, result, Reshape(n.self(), {n.self().size(0), groups, -1}), {2}, false);
}

int NormalizedAxes(const Node& n) { return static_cast<int>(n.IntList("normalized_shape").size()); }

Results Layer(const Node& n) {
  const Value result =
      LayerNorm(n.self(), NormalizedAxes(n), AffineOf(n), n.Real("eps", kUsualEpsilon));
  return WithStatistics(n, result, n.self(), LastAxes(NormalizedAxes(n)), true);
}

Results WeightNorm(const Node& n) {
  const Value v = n.Tensor("v");
  const int64_t kept = n.Int("dim", 0);  // -1 keeps none.
  const Ints axes = AllAxesBut(v, kept == -1 ? Ints() : Ints{v.Axis(kept)});
  return v * (n.Tensor("g") / (axes.empty() ? Abs(v) : VectorNorm(v, 2, axes, true)));
}

}  // namespace

std::vector<Rule> NormRules() {
  return {
      {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats "
       "_native_batch_norm_legit_no_training",
       Batch},
      {"instance_norm", Instance},
      {"group_norm native_group_norm", Group},
      {"layer_norm native_layer_norm", Layer},
      {"rms_norm",
       [](const Node& n) {
         return RmsNorm(n.self(), NormalizedAxes(n), n.OptionalTensor("weight"),
                        n.Real("eps", FLT_EPSILON));
       }},
      {"_weight_norm", WeightNorm},
  };
}

}  // namespace dpuforge::frontend::aten
