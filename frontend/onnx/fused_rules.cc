// What ONNX Runtime's optimisers make of several standard operators.
#include "frontend/algebra/products.h"
#include "frontend/algebra/statistics.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

constexpr double kUsualEpsilon = 1e-12;
constexpr double kQuickGeluSlope = 1.702;

Value Plus(const Value& x, const OptionalValue& y) { return y ? x + *y : x; }

// `parameters` are the activation's attributes in the order of their names, or a Clip's bounds.
Value Activated(const Node& n, const Value& x, const std::vector<double>& parameters) {
  const std::string type = n.Text("activation", "Identity");
  if (type == "Clip") return Clamp(x, parameters.at(0), parameters.at(1));
  if (FindRule(type) == nullptr || type.find("::") != std::string::npos)
    throw Unsupported("it ends in the activation '{}'", type);
  Node activation = {{n.builder}, n.opset, 1};
  for (size_t i = 0; i < parameters.size(); ++i)
    activation.attrs.Set(i == 0 ? "alpha" : type == "Selu" ? "gamma" : "beta", parameters[i]);
  return ImportAs(type, activation, {x});
}

Results FusedConvolution(const Node& n) {
  const Value sums = ImportAs("Conv", n, {n.x(), n.Input(1), n.OptionalInput(2)});
  return Activated(n, Plus(sums, n.OptionalInput(3)),
                   n.attrs.Get("activation_params", std::vector<double>()));
}

Results FusedGemm(const Node& n) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (n.Has(name)) parameters.push_back(n.Real(name, 0));
  }
  return Activated(n, ImportAs("Gemm", n, n.inputs), parameters);
}

Results FusedMatmul(const Node& n) {
  const auto operand = [&](size_t index, const std::string& letter) {
    Value x = n.Input(index);
    if (n.Flag("transBatch" + letter)) x = MoveAxis(x, 0, -2);
    return n.Flag("trans" + letter) && x.rank() > 1 ? SwapAxes(x, -2, -1) : x;
  };
  return Matmul(operand(0, "A"), operand(1, "B")) * n.Real("alpha", 1);
}

// The fourth result is the sum. The two between are for training.
Rule SkipNorm(std::string_view names, bool centres) {
  return {names, [centres](const Node& n) -> Results {
            const Value sum = Plus(n.x(), n.OptionalInput(centres ? 4 : 3)) + n.Input(1);
            const double epsilon = n.Real("epsilon", kUsualEpsilon);
            const Value mean = Reduce("reduction_mean", sum, {-1}, true);
            const Value variance = centres ? Variance(sum, {-1}, true, 0)
                                           : Reduce("reduction_mean", sum * sum, {-1}, true);
            return {centres ? LayerNorm(sum, 1, {n.Input(2), n.OptionalInput(3)}, epsilon)
                            : RmsNorm(sum, 1, n.Input(2), epsilon),
                    mean, 1 / Function("sqrt", variance + epsilon), sum};
          }};
}

// Of a query, key and value that are [batch, tokens, heads * features].
Value Attend(const Node& n, Values parts, const OptionalValue& bias) {
  for (Value& part : parts)
    part = SwapAxes(Unflatten(part, 2, {CheckedCount(n.Int("num_heads")), -1}), 1, 2);
  const double scale = n.Real("scale", 0);
  const Value result =
      Attention(parts.at(0), parts.at(1), parts.at(2),
                {bias, n.Flag("unidirectional"), scale != 0 ? std::optional(scale) : std::nullopt});
  return Flatten(SwapAxes(result, 1, 2), 2, 3);
}

// Input 5 is added to the scores.
void RequirePlainAttention(const Node& n, size_t first_refused) {
  bool plain = n.output_count == 1 && !n.Flag("do_rotary");
  for (size_t i = first_refused; i < n.inputs.size(); ++i) plain &= i == 5 || !n.inputs[i];
  if (!plain) throw Unsupported("it has a mask of keys, a cache or rotary positions");
}

Results SelfAttention(const Node& n) {
  RequirePlainAttention(n, 3);
  Ints sizes = n.IntList("qkv_hidden_sizes");
  if (sizes.empty()) sizes.assign(3, n.Input(1).size(-1) / 3);
  Values parts;
  for (const Value& weights : Split(n.Input(1), -1, sizes)) {
    const size_t part = parts.size();
    const OptionalValue bias = n.OptionalInput(2);
    parts.push_back(Linear(n.x(), SwapAxes(weights, 0, 1),
                           bias ? OptionalValue(Split(*bias, 0, sizes)[part]) : bias));
  }
  return Attend(n, parts, n.OptionalInput(5));
}

Results MultiHeadAttention(const Node& n) {
  RequirePlainAttention(n, 4);
  if (!n.OptionalInput(2) || n.x().rank() != 3 || n.Input(1).rank() != 3)
    throw Unsupported("its query, key and value are packed");
  Values parts = {n.x(), n.Input(1), n.Input(2)};
  if (const OptionalValue bias = n.OptionalInput(3)) {
    const Values biases = Split(*bias, 0, {parts[0].size(2), parts[1].size(2), parts[2].size(2)});
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = parts[i] + biases[i];
  }
  return Attend(n, parts, n.OptionalInput(5));
}

Rule ChannelsLast(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) {
            return MoveAxis(ImportAs(type, n, {MoveAxis(n.x(), -1, 1)}), 1, -1);
          }};
}

Results Blocked(const Node& /*n*/) {
  throw Error(
      "ONNX Runtime has laid this model out for one processor; give the model that it was made "
      "from, or save it with ORT_ENABLE_EXTENDED");
}

}  // namespace

std::vector<Rule> FusedRules() {
  return {
      {"com.microsoft::FusedConv", FusedConvolution},
      {"com.microsoft::FusedGemm", FusedGemm},
      {"com.microsoft::FusedMatMul com.microsoft::TransposeMatMul", FusedMatmul},
      {"com.microsoft::Gelu com.microsoft::BiasGelu",
       [](const Node& n) { return Function("gelu", Plus(n.x(), n.OptionalInput(1))); }},
      {"com.microsoft::FastGelu",
       [](const Node& n) { return Function("gelu-tanh", Plus(n.x(), n.OptionalInput(1))); }},
      {"com.microsoft::QuickGelu",
       [](const Node& n) {
         return n.x() * Function("sigmoid", n.x() * n.Real("alpha", kQuickGeluSlope));
       }},
      {"com.microsoft::BiasAdd", [](const Node& n) { return n.x() + n.Input(1) + n.Input(2); }},
      SkipNorm("com.microsoft::SkipLayerNormalization", true),
      SkipNorm("com.microsoft::SkipSimplifiedLayerNormalization", false),
      {"SimplifiedLayerNormalization",
       [](const Node& n) { return ImportAs("RMSNormalization", n, n.inputs); }},
      {"com.microsoft::Attention", SelfAttention},
      {"com.microsoft::MultiHeadAttention", MultiHeadAttention},
      {"com.microsoft::GridSample",
       [](const Node& n) { return ImportAs("GridSample", n, n.inputs); }},
      {"com.microsoft::Trilu", [](const Node& n) { return ImportAs("Trilu", n, n.inputs); }},
      ChannelsLast("com.microsoft::NhwcMaxPool", "MaxPool"),
      {"com.microsoft.nchwc::ReorderInput com.microsoft.nchwc::Conv", Blocked},
  };
}

}  // namespace dpuforge::frontend::onnx
