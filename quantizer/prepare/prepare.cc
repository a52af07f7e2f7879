#include "quantizer/prepare/prepare.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "op_registry/attributes.h"
#include "op_registry/model/signature.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"
#include "quantizer/prepare/affine.h"
#include "quantizer/prepare/attention.h"
#include "quantizer/prepare/curves.h"
#include "quantizer/prepare/given_scales.h"
#include "quantizer/prepare/islands.h"
#include "quantizer/prepare/long_pools.h"
#include "quantizer/prepare/plan.h"
#include "quantizer/prepare/wide_layers.h"

namespace dpuforge::quantizer {
namespace {

constexpr std::string_view kChosenAttr = "chosen";  // For the DPU, while the rewrites run.

struct Substitution {
  const char* flag;
  const char* from;
  const char* to;
};
constexpr std::array<Substitution, 4> kSubstitutions = {
    {{"convert_relu6_to_relu", "relu6", "relu"},
     {"convert_silu_to_hswish", "swish", "hard-swish"},
     {"convert_sigmoid_to_hsigmoid", "sigmoid", "hard-sigmoid"},
     {"convert_leaky_slope", "leaky-relu", "leaky-relu"}}};

void Substitute(const Substitution& substitution, Prepared& prepared) {
  int count = 0;
  for (xir::Op* op : prepared.graph.ops()) {
    if (op->type() != substitution.from || op->attrs().Has(kKeepFloatAttr) ||
        op->attr("alpha", 0.0F) == dpu::kLeakySlope)
      continue;
    xir::Attrs attrs = op->attrs();
    if (attrs.Has("alpha")) attrs.Set("alpha", dpu::kLeakySlope);
    xir::Op& heir = Builder(prepared.graph, *op).Add(substitution.to, {&op->input()}, attrs);
    xir::Graph::ReplaceUses(*op, heir);
    TakeName(prepared.graph, heir, *op);
    ++count;
  }
  if (count == 0) return;
  const bool slope = std::string_view(substitution.to) == "leaky-relu";
  prepared.substitutions.push_back(fmt::format("{} x {} by {}", count, substitution.from,
                                               slope ? "slope 26/256" : substitution.to));
  passes::Simplify(prepared.graph);
}

// With quant stubs in a model, only what lies between a QuantStub and a DeQuantStub is quantized.
bool MarkOutsideOfStubs(xir::Graph& graph) {
  const auto opens = [](const xir::Op& op) {
    return op.type() == "stub" && op.attr<bool>("opens");
  };
  const bool inside_at_first = std::ranges::none_of(graph, opens);
  std::unordered_set<const xir::Op*> inside;
  bool found = false;
  for (xir::Op* op : graph.ops()) {
    if (op->type() == "stub") {
      found = true;
      if (opens(*op)) inside.insert(op);
    } else if (IsInput(*op) ? inside_at_first
                            : std::ranges::any_of(op->producers(), [&](const xir::Op* p) {
                                return inside.contains(p);
                              })) {
      inside.insert(op);
    } else if (!IsConstant(*op)) {
      op->attrs().Set(kKeepFloatAttr, true);
    }
  }
  Sweep(graph, {[](xir::Op& op, Builder&) { return op.type() == "stub" ? &op.input() : nullptr; }});
  return found;
}

std::optional<Affine> ChosenAffine(const xir::Op* op) {
  return op != nullptr && op->attrs().Has(kChosenAttr) ? AsAffine(*op) : std::nullopt;
}

// A whole chain at once, when its last op is reached.
xir::Op* AffineToLayer(xir::Op& op, Builder& builder) {
  const auto may_merge = [](const xir::Op& link) {
    return link.only_user() != nullptr && !link.attrs().Has(kFirmGridAttr);
  };
  std::optional<Affine> whole = ChosenAffine(&op);
  if (!whole || (may_merge(op) && ChosenAffine(op.only_user()))) return nullptr;
  while (const auto earlier = may_merge(*whole->x) ? ChosenAffine(whole->x) : std::nullopt)
    whole = earlier->Then(*whole);
  return &builder.Reshape(AsDepthwise(*whole, builder, op), op.shape());
}

// Only the engines that convolve have a ReLU6.
xir::Op* Relu6ToLayer(xir::Op& op, Builder& builder) {
  if (op.type() != "relu6" || !op.attrs().Has(kChosenAttr) ||
      (HasWeights(op.input()) && op.input().only_user() != nullptr))
    return nullptr;
  return &builder.Reshape(builder.Add("relu6", {&AsDepthwise({&op.input()}, builder, op)}),
                          op.shape());
}

xir::Op* DifferenceToSum(xir::Op& op, Builder& builder) {
  if (op.type() != "sub" || !op.attrs().Has(kChosenAttr) || AsAffine(op)) return nullptr;
  xir::Op& negative = builder.Apply("mul", {&op.input(1), &builder.Floats({1}, {-1})}, op.attrs());
  return &builder.Add("add", {&op.input(0), &negative}, op.attrs());
}

void RewriteArithmetic(xir::Graph& graph) {
  for (const Int8Layer& layer : MakePlan(graph, Forms::kRewritable).layers)
    layer.ops.head->attrs().Set(kChosenAttr, true);
  Sweep(graph, {DifferenceToSum});
  passes::FoldIntoWeights(graph);
  Sweep(graph, {AffineToLayer, Relu6ToLayer});
  passes::Simplify(graph);
  for (xir::Op* op : graph.ops()) op->attrs().Erase(kChosenAttr);
}

// A mask that was folded into a last layer's bias would set the range of its result.
void TakeMasksOutOfBiases(xir::Graph& graph) {
  constexpr float kMasked = 0.99F * passes::kMaskValue;  // The layer's own bias has been added.
  const Int8Plan plan = MakePlan(graph);
  for (const Int8Layer& layer : plan.layers) {
    xir::Op& head = *layer.ops.head;
    if (layer.parameters.size() < 2 || layer.ops.tail != &head || !plan.points[layer.output].leaves)
      continue;
    xir::Op& old = *layer.parameters[1].tensor;
    std::vector<float> bias(ConstantValues<float>(old).begin(), ConstantValues<float>(old).end());
    const auto [least, most] = std::ranges::minmax(bias, {}, [](float x) { return std::abs(x); });
    if (most > kMasked || std::abs(least) > 0.01F * std::abs(most)) continue;
    std::vector<float> mask(bias.size());
    for (size_t c = 0; c < bias.size(); ++c) {
      if (bias[c] <= kMasked) std::swap(bias[c], mask[c]);
    }
    xir::Graph::ReplaceInput(head, old, Builder(graph, head).Floats(old.shape(), bias));
    const std::vector<xir::Op*> users = head.users();
    Builder builder(graph, *std::ranges::find_if(graph, [&](const xir::Op& op) {
                      return std::ranges::count(users, &op) > 0;
                    }));
    builder.set_origin(OriginOf(head));
    xir::Op& masked = builder.Add("add", {&head, &builder.Floats(old.shape(), mask)});
    KeepFloat(masked, "it adds a mask, which would leave the other values no levels in int8");
    for (xir::Op* user : users) xir::Graph::ReplaceInput(*user, head, masked);
  }
  RemoveDeadOps(graph);
}

bool EndsTheModel(const xir::Op& op) {
  return std::ranges::all_of(op.users(), [](const xir::Op* user) {
    const bool moves = user->type() == "reshape" || user->type() == "transpose";
    return IsOutput(*user) || (moves && EndsTheModel(*user));
  });
}

// Scripts for AMD's runner read a head's parts from one int8 tensor.
void JoinOutputs(xir::Graph& graph) {
  for (xir::Op* op : graph.ops()) {
    if (op->type() == "concat" && EndsTheModel(*op)) op->attrs().Set(kJoinsOutputsAttr, true);
  }
}

void RoundSlopes(Prepared& prepared) {
  std::map<float, int> counts;
  for (const Int8Layer& layer : MakePlan(prepared.graph).layers) {
    if (layer.head().type() != "leaky-relu") continue;
    const float alpha = LeakySlopeOf(layer.head());
    const Slope slope = RoundSlope(alpha);
    const float rounded = std::ldexp(static_cast<float>(slope.numerator), -slope.shift);
    if (rounded != alpha) ++counts[alpha];
    layer.ops.head->attrs().Set("alpha", rounded);
  }
  for (const auto& [alpha, count] : counts) {
    const Slope slope = RoundSlope(alpha);
    prepared.notes.push_back(
        fmt::format("the LeakyReLU slope {} is rounded to int8 as {}/{} in {} layer{}", alpha,
                    slope.numerator, 1 << slope.shift, count, count > 1 ? "s" : ""));
  }
}

}  // namespace

Prepared Prepare(xir::Graph float_graph, const Config& config, Rules rules) {
  Prepared prepared = {std::move(float_graph)};
  xir::Graph& graph = prepared.graph;
  const bool had_stubs = MarkOutsideOfStubs(graph);
  prepared.had_scales = HasGivenScales(graph);
  if (!prepared.had_scales) {
    if (had_stubs) passes::Optimize(graph);
  } else if (config.for_dpu() && (rules == Rules::kPresent || rules == Rules::kGivenScales)) {
    TakeOutScalesForDpu(graph);
  } else {
    TakeOutGivenScales(graph);
  }
  config.MarkLayers(graph);
  for (const Substitution& substitution : kSubstitutions) {
    if (config.Flag(substitution.flag)) Substitute(substitution, prepared);
  }
  config.MarkLayers(graph);  // It may name what a substitution made.
  const bool builds_curves =
      config.for_dpu() && rules != Rules::kExactCurves && rules != Rules::kGivenScales;
  if (builds_curves) {
    passes::AlignMapsWithVectors(graph);
    RecognizeCurves(graph);
    config.MarkLayers(graph);
    CopyCurvesForOutputs(graph);
  } else {
    KeepCurvesFloat(graph, "only a calibration for the DPU fits ramps to it; calibrate on data");
  }
  if (!config.for_dpu()) return prepared;
  passes::FoldMaskedPadding(graph);
  if (rules == Rules::kPresent && !prepared.had_scales) RewriteAttention(graph);
  if (rules == Rules::kPresent) {
    passes::RecognizeRepeats(graph);
    FoldLongPools(graph);
  }
  SplitWideLayers(graph);
  RewriteArithmetic(graph);
  TakeMasksOutOfBiases(graph);
  if (builds_curves && !prepared.had_scales) {
    RecognizeHardSwish(graph);
    if (!had_stubs) KeepSmallIslandsFloat(graph);
  }
  if (config.Flag("join_outputs")) JoinOutputs(graph);
  RoundSlopes(prepared);
  return prepared;
}

}  // namespace dpuforge::quantizer
