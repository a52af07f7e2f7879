// Reductions and normalisations.
#include "frontend/algebra/indexing.h"
#include "frontend/algebra/statistics.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

constexpr double kUsualEpsilon = 1e-5;

using Reducer = std::function<Value(const Value&, const Ints& axes, bool keep_axes)>;

// Reducing no axes still squares or takes logarithms, so it is done over a new axis of length 1.
Rule Reduction(std::string_view names, const Reducer& reduce) {
  return {names, [reduce](const Node& n) {
            const Ints axes = n.IntList("axes", 1);
            if (axes.empty() && n.Flag("noop_with_empty_axes"))
              return reduce(Unsqueeze(n.x(), 0), {0}, false);
            return reduce(n.x(), axes, n.Flag("keepdims", true));
          }};
}

Rule Plain(std::string_view names, std::string_view type) {
  return Reduction(names, std::bind_front(Reduce, type));
}

Rule Extreme(std::string_view names, std::string_view type) {
  return {names,
          [type](const Node& n) {
            const int axis = n.x().Axis(n.Int("axis", 0));
            const bool keep = n.Flag("keepdims", true);
            if (!n.Flag("select_last_index")) return FindExtreme(type, n.x(), axis, keep);
            return Whole(n.builder, n.x().size(axis) - 1) -
                   FindExtreme(type, Flip(n.x(), {axis}), axis, keep);
          },
          Typing::kAsGiven};
}

// Before opset 13 these work on all axes from `axis` on, as one.
Rule Lengthwise(std::string_view names, Value (*apply)(const Value&, int axis)) {
  return {names, [apply](const Node& n) {
            const Value x = n.x();
            if (n.opset >= 13) return apply(x, x.Axis(n.Int("axis", -1)));
            const int axis = x.Axis(n.Int("axis", 1));
            return ReshapeTo(apply(Flatten(x, axis, -1), axis), x.extents());
          }};
}

Rule Scanning(std::string_view names, std::string_view type, int64_t identity) {
  return {names, [=](const Node& n) {
            return Scan(
                type, n.x(), WholesOf(n.Input(1)).at(0), n.Flag("reverse"),
                n.Flag("exclusive") ? OptionalValue(Whole(n.builder, identity)) : std::nullopt);
          }};
}

Results TopK(const Node& n) {
  const Value count = n.opset < 10 ? Whole(n.builder, n.Int("k")) : n.Input(1);
  return Sort(n.x(), n.Int("axis", -1), count, n.Flag("largest", true));
}

Ints SpatialAxes(const Value& x) { return LastAxes(x.rank() - 2); }
int AxesFrom(const Node& n) { return n.x().rank() - n.x().Axis(n.Int("axis", -1)); }

Results Batch(const Node& n) {
  if (n.Flag("training_mode"))
    throw Error("it was exported in training mode; call eval() on the model first");
  return BatchNorm(n.x(), {n.Input(1), n.Input(2)}, n.Input(3), n.Input(4),
                   n.Real("epsilon", kUsualEpsilon));
}

// Before opset 21 there is a gain and an offset for each group.
Results Group(const Node& n) {
  const auto per_channel = [&](const Value& list) {
    return RepeatEach(list, 0, n.x().size(1) / std::max(list.elements(), 1));
  };
  return GroupNorm(n.x(), n.Int("num_groups", n.x().size(1)),
                   {per_channel(n.Input(1)), per_channel(n.Input(2))},
                   n.Real("epsilon", kUsualEpsilon));
}

Results Layer(const Node& n) {
  const double epsilon = n.Real("epsilon", kUsualEpsilon);
  const Ints axes = LastAxes(AxesFrom(n));
  return {LayerNorm(n.x(), AxesFrom(n), {n.Input(1), n.OptionalInput(2)}, epsilon),
          Reduce("reduction_mean", n.x(), axes, true),
          1 / Function("sqrt", Variance(n.x(), axes, true, 0) + epsilon)};
}

Results MeanVariance(const Node& n) {
  const Ints axes = n.Has("axes") ? n.IntList("axes") : Ints{0, 2, 3};
  return (n.x() - Reduce("reduction_mean", n.x(), axes, true)) /
         (Function("sqrt", Variance(n.x(), axes, true, 0)) + n.Real("epsilon", 1e-9));
}

Results Local(const Node& n) {
  const int size = CheckedCount(n.Int("size"));
  return LocalResponse(n.x(), 1, size,
                       {n.Real("bias", 1), n.Real("alpha", 1e-4) / size, n.Real("beta", 0.75)});
}

}  // namespace

std::vector<Rule> ReductionRules() {
  return {
      Plain("ReduceSum", "reduction_sum"),
      Plain("ReduceMean", "reduction_mean"),
      Plain("ReduceProd", "reduction_product"),
      Plain("ReduceMax", "reduction_max"),
      Plain("ReduceMin", "reduction_min"),
      Reduction("ReduceL1", [](const Value& x, const Ints& axes,
                               bool keep) { return Reduce("reduction_sum", Abs(x), axes, keep); }),
      Reduction("ReduceL2", [](const Value& x, const Ints& axes,
                               bool keep) { return VectorNorm(x, 2, axes, keep); }),
      Reduction("ReduceSumSquare",
                [](const Value& x, const Ints& axes, bool keep) {
                  return Reduce("reduction_sum", x * x, axes, keep);
                }),
      Reduction("ReduceLogSum",
                [](const Value& x, const Ints& axes, bool keep) {
                  return Function("log", Reduce("reduction_sum", x, axes, keep));
                }),
      Reduction("ReduceLogSumExp", LogSumExp),
      {"GlobalAveragePool",
       [](const Node& n) { return Reduce("reduction_mean", n.x(), SpatialAxes(n.x()), true); }},
      {"GlobalMaxPool",
       [](const Node& n) { return Reduce("reduction_max", n.x(), SpatialAxes(n.x()), true); }},
      {"GlobalLpPool",
       [](const Node& n) {
         return VectorNorm(n.x(), static_cast<double>(n.Int("p", 2)), SpatialAxes(n.x()), true);
       }},
      Extreme("ArgMax", "argmax"),
      Extreme("ArgMin", "argmin"),
      Lengthwise("Softmax", [](const Value& x, int axis) { return AlongAxis("softmax", x, axis); }),
      Lengthwise("LogSoftmax",
                 [](const Value& x, int axis) { return AlongAxis("log-softmax", x, axis); }),
      Lengthwise("Hardmax",
                 [](const Value& x, int axis) {
                   return Equal(FindExtreme("argmax", x, axis, true),
                                Along(Arange(x.builder(), x.size(axis)), x, axis));
                 }),
      Scanning("CumSum", "cumulative-sum", 0),
      Scanning("CumProd", "cumulative-product", 1),
      {"TopK", TopK},
      {"BatchNormalization", Batch},
      {"GroupNormalization InstanceNormalization", Group},
      {"LayerNormalization", Layer},
      {"RMSNormalization",
       [](const Node& n) {
         return RmsNorm(n.x(), AxesFrom(n), n.Input(1), n.Real("epsilon", kUsualEpsilon));
       }},
      {"LpNormalization",
       [](const Node& n) {
         const Value norm = VectorNorm(n.x(), static_cast<double>(n.Int("p", 2)),
                                       {n.x().Axis(n.Int("axis", -1))}, true);
         return n.x() / Where(norm, norm, Scalar(n.builder, 1));
       }},
      {"MeanVarianceNormalization", MeanVariance},
      {"LRN", Local},
  };
}

}  // namespace dpuforge::frontend::onnx
