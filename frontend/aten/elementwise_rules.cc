#include <cfloat>
#include <cmath>
#include <numbers>

#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

using One = Value (*)(const Value&);
using Two = Value (*)(const Value&, const Value&);

Rule OfOne(std::string_view names, One function) {
  return {names, [function](const Node& n) { return function(n.self()); }};
}

Rule OfTwo(std::string_view names, Two function) {
  return {names, [function](const Node& n) {
            return function(n.self(), n.Tensor(n.arguments().at(1).name));
          }};
}

Rule Unary(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Function(type, n.self()); }};
}

Rule Rounding(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Round(type, n.self()); }};
}

// `other`, times `alpha`.
Value Other(const Node& n) {
  return n.Real("alpha", 1) == 1 ? n.Tensor("other") : n.Tensor("other") * n.Tensor("alpha");
}

Rule Arithmetic(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Binary(type, n.self(), Other(n)); }};
}

Rule OnFloats(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Binary(type, ToFloat(n.self()), Other(n)); }};
}

Rule OnTruths(std::string_view names, std::string_view type) {
  return {names, [type](const Node& n) { return Logical(type, n.self(), Other(n)); }};
}

Value Zero(const Value& like) { return Whole(like.builder(), 0); }
Value IsFinite(const Value& x) { return Abs(x) < Scalar(x.builder(), INFINITY); }

Results Divide(const Node& n) {
  const std::string mode = n.Text("rounding_mode", "");
  if (mode.empty()) return n.self() / Other(n);
  return mode == "floor" ? Binary("floor-div", n.self(), Other(n))
                         : Round("trunc", Binary("div", n.self(), Other(n)));
}

Results Limit(const Node& n, const OptionalValue& low, const OptionalValue& high) {
  return Clamp(Cast(n.self(), n.result_type()), low, high);
}

Results Softplus(const Node& n) {
  const double beta = n.Real("beta", 1);
  const Value scaled = n.self() * beta;
  const Value soft = Function("softplus", scaled) / beta;
  if (n.Real("threshold", 20) == 20) return soft;  // The op's own.
  return Where(n.Tensor("threshold") < scaled, n.self(), soft);
}

Results NanToNumber(const Node& n) {
  const Value x = n.self();
  if (!x.is_float()) return x;
  const auto number = [&](double value) { return Scalar(n.builder(), value); };
  const Value ends =
      Where(Zero(x) < x, number(n.Real("posinf", FLT_MAX)), number(n.Real("neginf", -FLT_MAX)));
  return Where(IsNan(x), number(n.Real("nan", 0)), Where(IsInfinite(x), ends, x));
}

std::vector<Rule> Functions() {
  return {
      OfOne("abs absolute", Abs),
      OfOne("sign sgn", Sign),
      OfOne("neg negative", operator-),
      OfOne("square", [](const Value& x) { return x * x; }),
      OfOne("reciprocal", [](const Value& x) { return 1 / x; }),
      OfOne("rsqrt", [](const Value& x) { return 1 / Function("sqrt", x); }),
      OfOne("exp2", [](const Value& x) { return Binary("pow", Scalar(x.builder(), 2), x); }),
      OfOne("frac", [](const Value& x) { return x - Round("trunc", x); }),
      OfOne("deg2rad", [](const Value& x) { return x * (std::numbers::pi / 180); }),
      OfOne("rad2deg", [](const Value& x) { return x * (180 / std::numbers::pi); }),
      OfOne("isnan", IsNan),
      OfOne("isinf", IsInfinite),
      OfOne("isfinite", IsFinite),
      OfOne("logical_not", Not),
      OfOne("bitwise_not",
            [](const Value& x) {
              return x.type() == xir::kBool ? Not(x) : Whole(x.builder(), -1) - x;
            }),
      Rounding("floor", "floor"),
      Rounding("ceil", "ceil"),
      Rounding("trunc fix", "trunc"),
      Rounding("round", "round"),
      Unary("sqrt", "sqrt"),
      Unary("exp", "exp"),
      Unary("expm1", "expm1"),
      Unary("log", "log"),
      Unary("log1p", "log1p"),
      Unary("log2", "log2"),
      Unary("log10", "log10"),
      Unary("sin", "sin"),
      Unary("cos", "cos"),
      Unary("tan", "tan"),
      Unary("asin arcsin", "asin"),
      Unary("acos arccos", "acos"),
      Unary("atan arctan", "atan"),
      Unary("sinh", "sinh"),
      Unary("cosh", "cosh"),
      Unary("tanh", "tanh"),
      Unary("asinh arcsinh", "asinh"),
      Unary("acosh arccosh", "acosh"),
      Unary("atanh arctanh", "atanh"),
      Unary("erf special_erf", "erf"),
      Unary("erfc special_erfc", "erfc"),
      {"round.decimals",
       [](const Node& n) {
         const double factor = std::pow(10, std::abs(n.Real("decimals")));
         return n.Int("decimals") < 0 ? Function("round", n.self() / factor) * factor
                                      : Function("round", n.self() * factor) / factor;
       }},
      {"logit",
       [](const Node& n) {
         Value x = ToFloat(n.self());
         if (n.Has("eps"))
           x = Where(x < n.Tensor("eps"), n.Tensor("eps"), Clamp(x, -INFINITY, 1 - n.Real("eps")));
         return Function("log", x / (-x + 1));
       }},
      {"nan_to_num", NanToNumber},
  };
}

std::vector<Rule> Activations() {
  return {
      OfOne("relu",
            [](const Value& x) {
              return x.is_float() ? Function("relu", x) : Binary("max", x, Zero(x));
            }),
      Unary("relu6", "relu6"),
      Unary("hardsigmoid", "hard-sigmoid"),
      Unary("hardswish", "hard-swish"),
      Unary("sigmoid special_expit", "sigmoid"),
      Unary("silu", "swish"),
      Unary("mish", "mish"),
      OfOne("selu", [](const Value& x) { return Elu(x, kSeluAlpha, kSeluGain, 1); }),
      OfOne("log_sigmoid log_sigmoid_forward",
            [](const Value& x) { return -Function("softplus", -x); }),
      {"gelu",
       [](const Node& n) {
         return Function(n.Text("approximate", "") == "tanh" ? "gelu-tanh" : "gelu", n.self());
       }},
      {"elu",
       [](const Node& n) {
         return Elu(n.self(), n.Real("alpha", 1), n.Real("scale", 1), n.Real("input_scale", 1));
       }},
      {"celu",
       [](const Node& n) { return Elu(n.self(), n.Real("alpha", 1), 1, 1 / n.Real("alpha", 1)); }},
      {"softplus", Softplus},
      {"leaky_relu",
       [](const Node& n) {
         return Function("leaky-relu", n.self(),
                         {{"alpha", static_cast<float>(n.Real("negative_slope", 0.01))}});
       }},
      {"rrelu",
       [](const Node& n) {
         if (n.Flag("training")) throw Unsupported("it is random");
         const double slope = (n.Real("lower", 1.0 / 8) + n.Real("upper", 1.0 / 3)) / 2;
         return Function("leaky-relu", n.self(), {{"alpha", static_cast<float>(slope)}});
       }},
      OfTwo("prelu",
            [](const Value& x, const Value& slopes) {
              return Binary("parametric-relu", x, Along(slopes, x, x.rank() > 1 ? 1 : 0));
            }),
      {"hardtanh",
       [](const Node& n) {
         return Limit(n, n.OptionalTensor("min_val").value_or(Whole(n.builder(), -1)),
                      n.OptionalTensor("max_val").value_or(Whole(n.builder(), 1)));
       }},
      {"clamp clamp.Tensor clip clip.Tensor clamp_min clamp_min.Tensor clamp_max clamp_max.Tensor",
       [](const Node& n) { return Limit(n, n.OptionalTensor("min"), n.OptionalTensor("max")); }},
      {"threshold",
       [](const Node& n) {
         return Where(n.self() <= n.Tensor("threshold"), n.Tensor("value"), n.self());
       }},
      {"hardshrink",
       [](const Node& n) {
         return Where(Abs(n.self()) <= Scalar(n.builder(), n.Real("lambd", 0.5)), Zero(n.self()),
                      n.self());
       }},
      {"softshrink",
       [](const Node& n) {
         return n.self() - Clamp(n.self(), -n.Real("lambd", 0.5), n.Real("lambd", 0.5));
       }},
      {"glu",
       [](const Node& n) {
         const int64_t axis = n.Int("dim", -1);
         const Values halves = SplitEvery(n.self(), axis, n.self().size(axis) / 2);
         return halves.at(0) * Function("sigmoid", halves.at(1));
       }},
  };
}

std::vector<Rule> Operators() {
  return {
      Arithmetic("add.Tensor add.Scalar", "add"),
      Arithmetic("sub.Tensor sub.Scalar subtract.Tensor", "sub"),
      Arithmetic("mul.Tensor mul.Scalar multiply.Tensor", "mul"),
      Arithmetic("maximum max.other", "max"),
      Arithmetic("minimum min.other", "min"),
      Arithmetic("floor_divide floor_divide.Scalar", "floor-div"),
      Arithmetic("fmod.Tensor fmod.Scalar", "fmod"),
      Arithmetic("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", "remainder"),
      Arithmetic("eq.Tensor eq.Scalar", "equal"),
      Arithmetic("ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar", "not-equal"),
      Arithmetic("lt.Tensor lt.Scalar less.Tensor less.Scalar", "less"),
      Arithmetic("le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar", "less-equal"),
      OfTwo("gt.Tensor gt.Scalar greater.Tensor greater.Scalar",
            [](const Value& a, const Value& b) { return b < a; }),
      OfTwo("ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar",
            [](const Value& a, const Value& b) { return b <= a; }),
      Arithmetic("bitwise_and.Tensor bitwise_and.Scalar __and__.Tensor __and__.Scalar", "bit-and"),
      Arithmetic("bitwise_or.Tensor bitwise_or.Scalar __or__.Tensor __or__.Scalar", "bit-or"),
      Arithmetic("bitwise_xor.Tensor bitwise_xor.Scalar __xor__.Tensor __xor__.Scalar", "bit-xor"),
      Arithmetic("bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
                 "__lshift__.Scalar",
                 "shift-left"),
      Arithmetic("bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
                 "__rshift__.Scalar",
                 "shift-right"),
      OnTruths("logical_and", "bit-and"),
      OnTruths("logical_or", "bit-or"),
      OnTruths("logical_xor", "bit-xor"),
      OnFloats("atan2 arctan2", "atan2"),
      OnFloats("hypot", "hypot"),
      OnFloats("copysign.Tensor copysign.Scalar", "copysign"),
      {"div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode divide.Tensor true_divide.Tensor "
       "true_divide.Scalar",
       Divide},
      OfTwo("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar pow.Tensor", Pow),
      OfTwo("fmax",
            [](const Value& a, const Value& b) { return Where(IsNan(a), b, Where(a < b, b, a)); }),
      OfTwo("fmin",
            [](const Value& a, const Value& b) { return Where(IsNan(a), b, Where(b < a, b, a)); }),
      {"rsub.Tensor rsub.Scalar",
       [](const Node& n) {
         return n.Tensor("other") - (n.Has("alpha") ? n.self() * n.Tensor("alpha") : n.self());
       }},
      {"lerp.Tensor lerp.Scalar",
       [](const Node& n) { return n.self() + n.Tensor("weight") * (n.Tensor("end") - n.self()); }},
      {"addcmul",
       [](const Node& n) {
         const Value first =
             n.Has("value") ? n.Tensor("value") * n.Tensor("tensor1") : n.Tensor("tensor1");
         return n.self() + first * n.Tensor("tensor2");
       }},
      {"addcdiv",
       [](const Node& n) {
         return n.self() + n.Tensor("tensor1") * n.Real("value", 1) / n.Tensor("tensor2");
       }},
      {"where.self where.ScalarSelf where.ScalarOther where.Scalar",
       [](const Node& n) {
         return Where(n.Tensor("condition"), n.Tensor("self"), n.Tensor("other"));
       }},
      {"masked_fill.Scalar masked_fill.Tensor",
       [](const Node& n) {
         return Where(n.Tensor("mask"), Cast(n.Tensor("value"), n.result_type()), n.self());
       }},
  };
}

}  // namespace

std::vector<Rule> ElementwiseRules() {
  std::vector<Rule> rules;
  for (const auto part : {Functions, Activations, Operators})
    std::ranges::move(part(), std::back_inserter(rules));
  return rules;
}

}  // namespace dpuforge::frontend::aten
