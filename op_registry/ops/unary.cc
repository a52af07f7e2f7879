// Functions of one float element.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/vectorised.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/ramps.h"
#include "op_registry/ops/exponential.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr bool kInXir = true;

// This argument order lets NaN through, as PyTorch does. If the bounds cross, `high` wins.
float Clamp(float x, float low, float high) { return std::min(std::max(x, low), high); }
float HardSigmoid(float x) { return Clamp(x + 3, 0, 6) / 6; }
[[gnu::always_inline]] inline float Sigmoid(float x) { return 1 / (1 + Exp(-x)); }
[[gnu::always_inline]] inline float Swish(float x) { return x * Sigmoid(x); }
float Softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }
float Gelu(float x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<float>)); }

float GeluByTanh(float x) {
  constexpr float kSlope = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return x / 2 * (1 + std::tanh(kSlope * (x + 0.044715F * x * x * x)));
}

// `make` reads an op's attributes and returns the function.
template <Effort kEffort = Effort::kVectorStep, class Make>
OpDef Configured(const char* type, const char* doc, bool in_xir, Make make) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kAny,
          .in_xir = in_xir,
          .infer = SameFloats,
          .prepare = [make](const xir::Op& op) -> Kernel {
            return [function = make(op), count = op.output().elements()](const Call& call) {
              ForEachChunk(call.pool, count, [&](int64_t first, int64_t size) {
                std::transform(call.In<float>() + first, call.In<float>() + first + size,
                               call.Out<float>() + first, function);
              });
            };
          },
          .work = PerResult<kEffort>};
}

// For a function so cheap that its loop should be vectorised.
template <class Function>
OpDef Inlined(const char* type, const char* doc, bool in_xir, Function function) {
  return Configured(type, doc, in_xir, [function](const xir::Op&) { return function; });
}

template <Effort kEffort = Effort::kLibraryCall>
OpDef Called(const char* type, const char* doc, float (*function)(float), bool in_xir = false) {
  return Configured<kEffort>(type, doc, in_xir, [function](const xir::Op&) { return function; });
}

template <float (*kFunction)(float)>
DPUFORGE_VECTORISED void MapWidely(const float* __restrict in, int64_t count,
                                   float* __restrict out) {
  for (int64_t i = 0; i < count; ++i) out[i] = kFunction(in[i]);
}

// For a function with enough arithmetic to gain from the widest vectors.
template <float (*kFunction)(float)>
OpDef Wide(const char* type, const char* doc) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kAny,
          .in_xir = true,
          .infer = SameFloats,
          .prepare = [](const xir::Op& op) -> Kernel {
            return [count = op.output().elements()](const Call& call) {
              ForEachChunk(call.pool, count, [&](int64_t first, int64_t size) {
                MapWidely<kFunction>(call.In<float>() + first, size, call.Out<float>() + first);
              });
            };
          },
          .work = PerResult<Effort::kExponential>};
}

Kernel RampsKernel(const xir::Op& op) {
  return [kind = RampKind::Of(op), ramps = Ramps::Of(op), count = op.output().elements(),
          channels = op.shape().back()](const Call& call) {
    const auto lowest = static_cast<float>(kind.lowest_level());
    for (int64_t i = 0, c = 0; i < count; ++i, c = c + 1 < channels ? c + 1 : 0) {
      const float x = call.In<float>()[i];
      float mean = 0;
      for (int64_t at = c; at < std::ssize(ramps.slopes); at += channels) {
        const float level =
            Clamp(std::floor(x * ramps.slopes[at] + ramps.offsets[at] + 0.5F), lowest, INT8_MAX);
        mean = at < channels ? level : std::floor((mean + level + 1) / 2);
      }
      call.Out<float>()[i] = (kind.gates ? x : 1) * mean / (1 << kLevelPosition);
    }
  };
}

TensorType InferRamps(const xir::Op& op) {
  const Ramps ramps = Ramps::Of(op);
  CountRamps(ramps.slopes.size(), ramps.offsets.size(), op.input().shape().back());
  return SameFloats(op);
}

std::vector<OpDef> Activations() {
  return {
      {.type = "ramps",
       .doc = "A mean of ramps with `slopes` and `offsets`, which stands for a curved activation.",
       .infer = InferRamps,
       .prepare = RampsKernel,
       .work = PerResult<Effort::kLibraryCall>},
      Inlined("relu", "max(x, 0).", kInXir, [](float x) { return std::max(x, 0.0F); }),
      Inlined("relu6", "x limited to [0, 6].", kInXir, [](float x) { return Clamp(x, 0, 6); }),
      Inlined("hard-sigmoid", "relu6(x + 3) / 6.", kInXir, [](float x) { return HardSigmoid(x); }),
      Inlined("hard-swish", "x * hard-sigmoid(x).", kInXir,
              [](float x) { return x * HardSigmoid(x); }),
      Wide<Sigmoid>("sigmoid", "1 / (1 + exp(-x))."),
      Wide<Swish>("swish", "x * sigmoid(x), also called SiLU."),
      Called("tanh", "The hyperbolic tangent.", tanhf, kInXir),
      Called("gelu", "x times the normal distribution function of x.", Gelu, kInXir),
      Called("gelu-tanh", "The approximation of `gelu` through tanh.", GeluByTanh),
      Called("softplus", "log(1 + exp(x)).", Softplus),
      Called("mish", "x * tanh(softplus(x)).", [](float x) { return x * std::tanh(Softplus(x)); }),
      Configured<Effort::kLibraryCall>("elu", "x, or `alpha` * (exp(x) - 1) below 0.", kInXir,
                                       [](const xir::Op& op) {
                                         return [gain = op.attr("alpha", 1.0F)](float x) {
                                           return x > 0 ? x : gain * std::expm1(x);
                                         };
                                       }),
      Configured("leaky-relu", "x, or `alpha` * x below 0.", kInXir,
                 [](const xir::Op& op) {
                   return [slope = LeakySlopeOf(op)](float x) { return x < 0 ? slope * x : x; };
                 }),
      Configured("clamp", "x limited to [`min`, `max`].", !kInXir,
                 [](const xir::Op& op) {
                   return [low = op.attr("min", -kInfinity), high = op.attr("max", kInfinity)](
                              float x) { return Clamp(x, low, high); };
                 }),
  };
}

}  // namespace

std::vector<OpDef> Unary() {
  std::vector<OpDef> defs = {
      Called<Effort::kScalarStep>("abs", "The magnitude.", fabsf),
      Called<Effort::kScalarStep>(
          "neg", "-x.", [](float x) { return -x; }, kInXir),
      Called<Effort::kScalarStep>("floor", "Rounds down.", floorf),
      Called<Effort::kScalarStep>("ceil", "Rounds up.", ceilf),
      Called<Effort::kScalarStep>("trunc", "Rounds towards 0.", truncf),
      Called<Effort::kScalarStep>("round", "Rounds to the nearest whole number, ties to even.",
                                  nearbyintf),
      Called("sqrt", "The square root.", sqrtf),
      Wide<Exp>("exp", "e to the power x."),
      Called("expm1", "exp(x) - 1.", expm1f),
      Called("log", "The natural logarithm.", logf),
      Called("log1p", "log(1 + x).", log1pf),
      Called("log2", "The logarithm to base 2.", log2f),
      Called("log10", "The logarithm to base 10.", log10f),
      Called("sin", "The sine.", sinf),
      Called("cos", "The cosine.", cosf),
      Called("tan", "The tangent.", tanf),
      Called("asin", "The inverse sine.", asinf),
      Called("acos", "The inverse cosine.", acosf),
      Called("atan", "The inverse tangent.", atanf),
      Called("sinh", "The hyperbolic sine.", sinhf),
      Called("cosh", "The hyperbolic cosine.", coshf),
      Called("asinh", "The inverse hyperbolic sine.", asinhf),
      Called("acosh", "The inverse hyperbolic cosine.", acoshf),
      Called("atanh", "The inverse hyperbolic tangent.", atanhf),
      Inlined("stub", "x. A quantized region `opens` here, or ends.", !kInXir,
              [](float x) { return x; }),
      Configured<Effort::kLibraryCall>(
          "narrow-float",
          "x rounded to a float of `digits` significant bits, from 2^`min_exponent` to `max`.",
          !kInXir,
          [](const xir::Op& op) {
            return [digits = std::clamp(op.attr<int>("digits"), 1, 24),
                    least = std::clamp(op.attr<int>("min_exponent"), -126, 0),
                    most = op.attr<float>("max")](float x) {
              if (x == 0 || !std::isfinite(x)) return x;
              const int step = std::max(std::ilogb(x), least) + 1 - digits;
              return Clamp(std::ldexp(std::nearbyint(std::ldexp(x, -step)), step), -most, most);
            };
          }),
      Called("erf", "The error function.", erff),
      Called("erfc", "1 - erf(x).", erfcf),
  };
  std::ranges::move(Activations(), std::back_inserter(defs));
  return defs;
}

}  // namespace dpuforge::ops
