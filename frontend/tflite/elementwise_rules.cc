#include <algorithm>
#include <cmath>

#include "frontend/algebra/grids.h"
#include "frontend/tflite/rules.h"

namespace dpuforge::frontend::tflite {
namespace {

using schema::Options;

Rule OfOne(std::string_view names, Value (*function)(const Value&)) {
  return {names, [function](const Node& n) { return function(n.x()); }};
}

Rule Unary(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Function(type, n.x()); }};
}

Rule Limited(std::string_view names, schema::Activation activation) {
  return {names, [activation](const Node& n) { return Activated(n.x(), activation); }};
}

// Those that have `options` may end in an activation.
Rule OfTwo(std::string_view names, std::string_view type, Options options = Options::NONE) {
  return {names, [=](const Node& n) {
            const Value result = Binary(type, n.x(), n.Input(1));
            return options == Options::NONE
                       ? result
                       : Activated(result, n.Options<schema::Fused>(options).activation());
          }};
}

Results SumOfAll(const Node& n) {
  Value sum = n.x();
  for (size_t i = 1; i < n.inputs.size(); ++i) sum = sum + n.Input(i);
  return sum;
}

// A list of conditions chooses whole rows.
Results ChooseRows(const Node& n) {
  const bool by_rows = n.x().rank() == 1 && n.Input(1).rank() > 1;
  return Where(by_rows ? Along(n.x(), n.Input(1), 0) : n.x(), n.Input(1), n.Input(2));
}

// The range is moved so that 0 is on the grid.
Results FakeQuant(const Node& n) {
  const auto& options = n.Options<schema::FakeQuant>(Options::FakeQuant);
  if (options.bits() < 2 || options.bits() > 16 || !(options.low() < options.high()))
    throw Error("it needs 2 to 16 bits, and a range that is not empty");
  const double low = options.narrow() ? 1 : 0;
  const double high = (1 << options.bits()) - 1;
  const double step = (double{options.high()} - options.low()) / (high - low);
  const double zero = std::round(std::clamp(low - options.low() / step, low, high));
  return FakeQuantize(n.x(), Scalar(n.builder, step), Scalar(n.builder, zero), low, high);
}

}  // namespace

std::vector<Rule> ElementwiseRules() {
  return {
      OfOne("QUANTIZE DEQUANTIZE DENSIFY", [](const Value& x) { return x; }),
      OfOne("ABS", Abs),
      OfOne("NEG", operator-),
      OfOne("SIGN", Sign),
      OfOne("LOGICAL_NOT", Not),
      OfOne("SQUARE", [](const Value& x) { return x * x; }),
      OfOne("RSQRT", [](const Value& x) { return 1 / Function("sqrt", x); }),
      OfOne("ELU", [](const Value& x) { return Elu(x, 1, 1, 1); }),
      OfOne("RELU_0_TO_1", [](const Value& x) { return Clamp(x, 0, 1); }),
      OfOne("FLOOR", [](const Value& x) { return Round("floor", x); }),
      OfOne("CEIL", [](const Value& x) { return Round("ceil", x); }),
      OfOne("ROUND", [](const Value& x) { return Round("round", x); }),
      Unary("SQRT", "sqrt"),
      Unary("EXP", "exp"),
      Unary("LOG", "log"),
      Unary("SIN", "sin"),
      Unary("COS", "cos"),
      Unary("TANH", "tanh"),
      Unary("LOGISTIC", "sigmoid"),
      Unary("HARD_SWISH", "hard-swish"),
      Limited("RELU", schema::Activation::RELU),
      Limited("RELU6", schema::Activation::RELU6),
      Limited("RELU_N1_TO_1", schema::Activation::RELU_N1_TO_1),
      OfTwo("ADD", "add", Options::Add),
      OfTwo("SUB", "sub", Options::Sub),
      OfTwo("MUL", "mul", Options::Mul),
      OfTwo("DIV", "div", Options::Div),
      OfTwo("FLOOR_DIV", "floor-div"),
      OfTwo("FLOOR_MOD", "remainder"),
      OfTwo("MAXIMUM", "max"),
      OfTwo("MINIMUM", "min"),
      OfTwo("ATAN2", "atan2"),
      OfTwo("PRELU", "parametric-relu"),
      OfTwo("EQUAL", "equal"),
      OfTwo("NOT_EQUAL", "not-equal"),
      OfTwo("LESS", "less"),
      OfTwo("LESS_EQUAL", "less-equal"),
      OfTwo("LOGICAL_AND", "bit-and"),
      OfTwo("LOGICAL_OR", "bit-or"),
      OfTwo("BITWISE_XOR", "bit-xor"),
      OfTwo("RIGHT_SHIFT", "shift-right"),
      {"GREATER", [](const Node& n) { return n.Input(1) < n.x(); }},
      {"GREATER_EQUAL", [](const Node& n) { return n.Input(1) <= n.x(); }},
      {"POW", [](const Node& n) { return Pow(n.x(), n.Input(1)); }},
      {"SQUARED_DIFFERENCE",
       [](const Node& n) { return Pow(n.x() - n.Input(1), Scalar(n.builder, 2)); }},
      {"ADD_N", SumOfAll},
      {"SELECT", ChooseRows},
      {"SELECT_V2", [](const Node& n) { return Where(n.x(), n.Input(1), n.Input(2)); }},
      {"LEAKY_RELU",
       [](const Node& n) {
         return Function("leaky-relu", n.x(),
                         {{"alpha", n.Options<schema::LeakyRelu>(Options::LeakyRelu).alpha()}});
       }},
      {"GELU",
       [](const Node& n) {
         const bool approximate = n.Options<schema::Gelu>(Options::Gelu).approximate();
         return Function(approximate ? "gelu-tanh" : "gelu", n.x());
       }},
      {"FAKE_QUANT", FakeQuant},
  };
}

}  // namespace dpuforge::frontend::tflite
