// Functions of one element.
#include <algorithm>
#include <cmath>
#include <limits>

#include "op_registry/ops/families.h"

namespace dpuforge::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr bool kInXir = true;

// This argument order lets NaN through, as PyTorch does. If the bounds cross, `high` wins.
float Clamp(float x, float low, float high) { return std::min(std::max(x, low), high); }
float HardSigmoid(float x) { return Clamp(x + 3, 0, 6) / 6; }
float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// `make` reads an op's attributes and returns the function.
template <class Make>
OpDef Configured(const char* type, const char* doc, bool in_xir, Make make) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kAny,
          .in_xir = in_xir,
          .infer = SameFloats,
          .prepare = [make](const xir::Op& op) -> Kernel {
            return [function = make(op), count = op.output().elements()](const Call& call) {
              std::transform(call.In<float>(), call.In<float>() + count, call.Out<float>(),
                             function);
            };
          }};
}

template <class Function>
OpDef Plain(const char* type, const char* doc, bool in_xir, Function function) {
  return Configured(type, doc, in_xir, [function](const xir::Op&) { return function; });
}

}  // namespace

std::vector<OpDef> Unary() {
  return {
      Plain("relu", "max(x, 0).", kInXir, [](float x) { return std::max(x, 0.0F); }),
      Plain("relu6", "x limited to [0, 6].", kInXir, [](float x) { return Clamp(x, 0, 6); }),
      Plain("hard-sigmoid", "relu6(x + 3) / 6.", kInXir, [](float x) { return HardSigmoid(x); }),
      Plain("hard-swish", "x * hard-sigmoid(x).", kInXir,
            [](float x) { return x * HardSigmoid(x); }),
      Plain("sigmoid", "1 / (1 + exp(-x)).", kInXir, [](float x) { return Sigmoid(x); }),
      Plain("swish", "x * sigmoid(x), also called SiLU.", kInXir,
            [](float x) { return x * Sigmoid(x); }),
      Plain("tanh", "The hyperbolic tangent.", kInXir, [](float x) { return std::tanh(x); }),
      Configured("leaky-relu", "x, or `alpha` * x below 0.", kInXir,
                 [](const xir::Op& op) {
                   return
                       [slope = op.attr<float>("alpha")](float x) { return x < 0 ? slope * x : x; };
                 }),
      Configured("clamp", "x limited to [`min`, `max`].", !kInXir,
                 [](const xir::Op& op) {
                   return [low = op.attr("min", -kInfinity), high = op.attr("max", kInfinity)](
                              float x) { return Clamp(x, low, high); };
                 }),
  };
}

}  // namespace dpuforge::ops
