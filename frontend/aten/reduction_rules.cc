#include <cmath>

#include "frontend/algebra/indexing.h"
#include "frontend/algebra/products.h"
#include "frontend/algebra/statistics.h"
#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

// A `dtype` argument converts the input, not the result.
Value Input(const Node& n) { return n.Has("dtype") ? Cast(n.self(), n.result_type()) : n.self(); }

Value ReduceAsTold(const Node& n, std::string_view type, const Value& x) {
  return Reduce(type, x, n.IntList("dim"), n.Flag("keepdim"));
}

Rule Reduction(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return ReduceAsTold(n, type, Input(n)); }};
}

// Here alone, an empty list of axes reduces nothing.
Value Any(const Node& n, const Value& truths) {
  if (n.Has("dim") && n.IntList("dim").empty()) return truths;
  return Cast(ReduceAsTold(n, "reduction_sum", truths), xir::kBool);
}

Rule Extreme(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) {
            if (n.Has("dim")) return FindExtreme(type, n.self(), n.Int("dim"), n.Flag("keepdim"));
            return Reshape(FindExtreme(type, Reshape(n.self(), {-1}), 0, false),
                           Shape(n.Flag("keepdim") ? n.self().rank() : 0, 1));
          }};
}

Rule ExtremeAndIndex(std::string_view names, std::string_view reduction, std::string_view search) {
  return {names, [=](const Node& n) -> Results {
            return {ReduceAsTold(n, reduction, n.self()),
                    FindExtreme(search, n.self(), n.Int("dim"), n.Flag("keepdim"))};
          }};
}

Rule Lengthwise(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return AlongAxis(type, Input(n), n.Int("dim")); }};
}

// The index is that of the latest element to equal the running extreme.
Rule RunningExtreme(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) -> Results {
            const Value x = n.self();
            const int64_t axis = n.Int("dim");
            const Value running = AlongAxis(type, x, axis);
            const Value marks = Logical("bit-or", Equal(x, running), IsNan(x)) *
                                Along(Arange(n.builder(), x.size(axis)), x, axis);
            return {running, AlongAxis("cumulative-max", marks, axis)};
          }};
}

Rule Spread(std::string_view names, bool root) {
  return {names, [root](const Node& n) -> Results {
            const double correction = n.Real("correction", n.Flag("unbiased", true) ? 1 : 0);
            const Value variance =
                Variance(n.self(), n.IntList("dim"), n.Flag("keepdim"), correction);
            return {root ? Function("sqrt", variance) : variance,
                    ReduceAsTold(n, "reduction_mean", n.self())};
          }};
}

Value Distances(const Value& a, const Value& b, double order) {
  return VectorNorm(Unsqueeze(a, -2) - Unsqueeze(b, -3), order, {-1}, false);
}

Results PairDistances(const Node& n) {
  const int count = n.self().size(0);
  const Value above = Arange(n.builder(), count) < Unsqueeze(Arange(n.builder(), count), 1);
  return Index(Distances(n.self(), n.self(), n.Real("p", 2)), {SwapAxes(above, 0, 1)});
}

Results CosineSimilarity(const Node& n) {
  const Ints axis = {n.SmallInt("dim", 1)};
  const auto unit = [&](const Value& x, const Value& other) {
    const Value whole = Expand(x, other.shape());
    return whole / Clamp(VectorNorm(whole, 2, axis, true), n.Real("eps", 1e-8), INFINITY);
  };
  return Reduce("reduction_sum",
                unit(n.Tensor("x1"), n.Tensor("x2")) * unit(n.Tensor("x2"), n.Tensor("x1")), axis,
                false);
}

}  // namespace

std::vector<Rule> ReductionRules() {
  return {
      Reduction("mean mean.dim", "reduction_mean"),
      Reduction("sum sum.dim_IntList", "reduction_sum"),
      Reduction("prod prod.dim_int", "reduction_product"),
      Reduction("amax max", "reduction_max"),
      Reduction("amin min", "reduction_min"),
      {"aminmax",
       [](const Node& n) -> Results {
         return {ReduceAsTold(n, "reduction_min", n.self()),
                 ReduceAsTold(n, "reduction_max", n.self())};
       }},
      {"any any.dim any.dims", [](const Node& n) { return Any(n, Cast(n.self(), xir::kBool)); }},
      {"all all.dim all.dims", [](const Node& n) { return Not(Any(n, Not(n.self()))); }},
      {"count_nonzero count_nonzero.dim_IntList",
       [](const Node& n) { return ReduceAsTold(n, "reduction_sum", Cast(n.self(), xir::kBool)); }},
      Extreme("argmax", "argmax"),
      Extreme("argmin", "argmin"),
      ExtremeAndIndex("max.dim", "reduction_max", "argmax"),
      ExtremeAndIndex("min.dim", "reduction_min", "argmin"),
      Spread("var var.dim var.correction var_mean var_mean.dim var_mean.correction", false),
      Spread("std std.dim std.correction std_mean std_mean.dim std_mean.correction", true),
      {"logsumexp special_logsumexp",
       [](const Node& n) { return LogSumExp(n.self(), n.IntList("dim"), n.Flag("keepdim")); }},
      {"linalg_vector_norm norm.Scalar norm.ScalarOpt_dim",
       [](const Node& n) {
         return VectorNorm(n.self(), n.Real("ord", n.Real("p", 2)), n.IntList("dim"),
                           n.Flag("keepdim"));
       }},
      {"cdist _cdist_forward",
       [](const Node& n) { return Distances(n.Tensor("x1"), n.Tensor("x2"), n.Real("p", 2)); }},
      {"pdist _pdist_forward", PairDistances},
      {"cosine_similarity", CosineSimilarity},
      Lengthwise("softmax.int _softmax special_softmax", "softmax"),
      Lengthwise("log_softmax.int _log_softmax special_log_softmax", "log-softmax"),
      {"_safe_softmax", [](const Node& n) { return SafeSoftmax(Input(n), n.Int("dim")); }},
      Lengthwise("cumsum", "cumulative-sum"),
      Lengthwise("cumprod", "cumulative-product"),
      RunningExtreme("cummax", "cumulative-max"),
      RunningExtreme("cummin", "cumulative-min"),
  };
}

}  // namespace dpuforge::frontend::aten
