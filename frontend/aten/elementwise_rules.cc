#include <cmath>

#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

Rule Unary(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Apply(type, {n.self()}); }};
}

Rule Arithmetic(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) {
            const Value other =
                n.Real("alpha", 1) == 1 ? n.Tensor("other") : n.Tensor("other") * n.Tensor("alpha");
            return Apply(type, {n.self(), other});
          }};
}

Value Clamp(const Value& x, double low, double high) {
  return Apply("clamp", {x}, {{"min", static_cast<float>(low)}, {"max", static_cast<float>(high)}});
}

}  // namespace

std::vector<Rule> ElementwiseRules() {
  return {
      Unary("relu", "relu"),
      Unary("relu6", "relu6"),
      Unary("hardsigmoid", "hard-sigmoid"),
      Unary("hardswish", "hard-swish"),
      Unary("sigmoid", "sigmoid"),
      Unary("silu", "swish"),
      Unary("tanh", "tanh"),
      Arithmetic("add.Tensor add.Scalar", "add"),
      Arithmetic("sub.Tensor sub.Scalar", "sub"),
      Arithmetic("mul.Tensor mul.Scalar", "mul"),
      Arithmetic("div.Tensor div.Scalar", "div"),
      {"leaky_relu",
       [](const Node& n) {
         return Apply("leaky-relu", {n.self()},
                      {{"alpha", static_cast<float>(n.Real("negative_slope", 0.01))}});
       }},
      {"hardtanh",
       [](const Node& n) { return Clamp(n.self(), n.Real("min_val", -1), n.Real("max_val", 1)); }},
      {"clamp clamp_min clamp_max",
       [](const Node& n) {
         return Clamp(n.self(), n.Real("min", -INFINITY), n.Real("max", INFINITY));
       }},
  };
}

}  // namespace dpuforge::frontend::aten
