#include <cmath>

#include "frontend/algebra/grids.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

constexpr Typing kAsGiven = Typing::kAsGiven;

Rule OfOne(std::string_view names, Value (*function)(const Value&), Typing typing = {}) {
  return {names, [function](const Node& n) { return function(n.x()); }, typing};
}

Rule Unary(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Function(type, n.x()); }};
}

Value Combine(std::string_view type, const Values& operands) {
  Value result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = Binary(type, result, operands[i]);
  return result;
}

Rule Combining(std::string_view names, std::string_view type, Typing typing = {}) {
  return {names, [type](const Node& n) { return Combine(type, n.AllInputs()); }, typing};
}

Results Clip(const Node& n) {
  if (n.opset < 11) return Clamp(n.x(), n.Real("min", -INFINITY), n.Real("max", INFINITY));
  return Clamp(n.x(), n.OptionalInput(1), n.OptionalInput(2));
}

Results HardSigmoid(const Node& n) {
  const double alpha = n.Real("alpha", 0.2);
  const double beta = n.Real("beta", 0.5);
  if (std::abs(alpha * 6 - 1) < 1e-6 && beta == 0.5) return Function("hard-sigmoid", n.x());
  return Clamp(n.x() * alpha + beta, 0, 1);
}

Results FindInfinities(const Node& n) {
  const auto equals = [&](bool wanted, double infinity) {
    return Equal(n.x(), Scalar(n.builder, wanted ? infinity : NAN));
  };
  return Logical("bit-or", equals(n.Flag("detect_positive", true), INFINITY),
                 equals(n.Flag("detect_negative", true), -INFINITY));
}

Results Multiply(const Node& n) {
  for (size_t side = 0; side < 2; ++side) {
    if (const OptionalValue layer = RescaledSums(n.Input(side), n.Input(1 - side))) return *layer;
  }
  return n.x() * n.Input(1);
}

}  // namespace

std::vector<Rule> ElementwiseRules() {
  return {
      OfOne("Abs", Abs),
      OfOne("Neg", operator-),
      OfOne("Sign", Sign),
      OfOne("Not", Not),
      OfOne("IsNaN", IsNan, kAsGiven),
      OfOne("Reciprocal", [](const Value& x) { return 1 / x; }),
      OfOne("Softsign", [](const Value& x) { return x / (Abs(x) + 1); }),
      OfOne("BitwiseNot", [](const Value& x) { return Whole(x.builder(), -1) - x; }),
      OfOne("Relu", [](const Value& x) { return Clamp(x, Whole(x.builder(), 0), std::nullopt); }),
      Unary("Floor", "floor"),
      Unary("Ceil", "ceil"),
      Unary("Round", "round"),
      Unary("Sqrt", "sqrt"),
      Unary("Exp", "exp"),
      Unary("Expm1", "expm1"),
      Unary("Log", "log"),
      Unary("Log1p", "log1p"),
      Unary("Erf", "erf"),
      Unary("Sin", "sin"),
      Unary("Cos", "cos"),
      Unary("Tan", "tan"),
      Unary("Asin", "asin"),
      Unary("Acos", "acos"),
      Unary("Atan", "atan"),
      Unary("Sinh", "sinh"),
      Unary("Cosh", "cosh"),
      Unary("Tanh", "tanh"),
      Unary("Asinh", "asinh"),
      Unary("Acosh", "acosh"),
      Unary("Atanh", "atanh"),
      Unary("Sigmoid", "sigmoid"),
      Unary("HardSwish", "hard-swish"),
      Unary("Softplus", "softplus"),
      Unary("Mish", "mish"),
      Combining("Add Sum", "add"),
      Combining("Sub", "sub"),
      {"Mul", Multiply},
      Combining("Div", "div"),
      Combining("Max", "max"),
      Combining("Min", "min"),
      Combining("And BitwiseAnd", "bit-and"),
      Combining("Or BitwiseOr", "bit-or"),
      Combining("Xor BitwiseXor", "bit-xor"),
      Combining("PRelu", "parametric-relu"),
      Combining("Equal", "equal", kAsGiven),
      Combining("Less", "less", kAsGiven),
      Combining("LessOrEqual", "less-equal", kAsGiven),
      {"Greater", [](const Node& n) { return n.Input(1) < n.x(); }, kAsGiven},
      {"GreaterOrEqual", [](const Node& n) { return n.Input(1) <= n.x(); }, kAsGiven},
      {"Mean",
       [](const Node& n) {
         return Combine("add", n.AllInputs()) / static_cast<double>(n.inputs.size());
       }},
      {"Pow", [](const Node& n) { return Pow(n.x(), n.Input(1)); }},
      {"Mod",
       [](const Node& n) {
         return Binary(n.Flag("fmod") ? "fmod" : "remainder", n.x(), n.Input(1));
       }},
      {"BitShift",
       [](const Node& n) {
         return Binary(n.Text("direction", "") == "LEFT" ? "shift-left" : "shift-right", n.x(),
                       n.Input(1));
       }},
      {"Where", [](const Node& n) { return Where(n.x(), n.Input(1), n.Input(2)); }, kAsGiven},
      {"IsInf", FindInfinities, kAsGiven},
      {"Clip", Clip},
      {"HardSigmoid", HardSigmoid},
      {"LeakyRelu",
       [](const Node& n) {
         return Function("leaky-relu", n.x(),
                         {{"alpha", static_cast<float>(n.Real("alpha", 0.01))}});
       }},
      {"Elu", [](const Node& n) { return Elu(n.x(), n.Real("alpha", 1), 1, 1); }},
      {"Celu",
       [](const Node& n) { return Elu(n.x(), n.Real("alpha", 1), 1, 1 / n.Real("alpha", 1)); }},
      {"Selu",
       [](const Node& n) {
         return Elu(n.x(), n.Real("alpha", kSeluAlpha), n.Real("gamma", kSeluGain), 1);
       }},
      {"Gelu",
       [](const Node& n) {
         return Function(n.Text("approximate", "") == "tanh" ? "gelu-tanh" : "gelu", n.x());
       }},
      {"Swish",
       [](const Node& n) { return n.x() * Function("sigmoid", n.x() * n.Real("alpha", 1)); }},
      {"ThresholdedRelu",
       [](const Node& n) {
         return Where(Scalar(n.builder, n.Real("alpha", 1)) < n.x(), n.x(), Whole(n.builder, 0));
       }},
      {"Shrink",
       [](const Node& n) {
         const Value shrunk = n.x() - Sign(n.x()) * n.Real("bias", 0);
         return Where(Scalar(n.builder, n.Real("lambd", 0.5)) < Abs(n.x()), shrunk,
                      Whole(n.builder, 0));
       }},
      {"Cast", [](const Node& n) { return Cast(n.x(), ElementTypeOf(n.Int("to")).held_as); },
       kAsGiven},
      {"CastLike", [](const Node& n) { return Cast(n.x(), n.Input(1).type()); }, kAsGiven},
  };
}

}  // namespace dpuforge::frontend::onnx
