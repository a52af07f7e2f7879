#include "quantizer/prepare/attention.h"

#include <algorithm>
#include <cmath>

#include "op_registry/attributes.h"
#include "op_registry/numeric/norms.h"
#include "op_registry/numeric/shares.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"
#include "quantizer/prepare/affine.h"
#include "quantizer/prepare/config.h"
#include "quantizer/prepare/heads.h"
#include "quantizer/prepare/plan.h"

namespace dpuforge::quantizer {
namespace {

constexpr std::string_view kLeftAttr = "left_as_it_is";  // While the rewrites run.

bool MayChange(const xir::Op& op) {
  return op.data_type() == xir::kFloat32 && !op.attrs().Has(kKeepFloatAttr) &&
         !op.attrs().Has(kLeftAttr);
}

bool AllFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float x) { return std::isfinite(x); });
}

xir::Op* Retyped(xir::Op& op, Builder& builder, std::string_view type, xir::Attrs attrs) {
  xir::Op& heir = builder.Add(type, {&op.input()}, std::move(attrs));
  TakeName(builder.graph(), heir, op);
  return &heir;
}

xir::Op* Product(xir::Op& op, Builder& builder) {
  if (op.type() != "matmul" || !MayChange(op) || !op.inputs("bias").empty() ||
      IsConstant(op.input(0)) || IsConstant(op.input(1)))
    return nullptr;
  return AsHeadMatmul(op, builder);
}

// A factor on the scores moves to the queries, whose layer can absorb it.
xir::Op* ScaledScores(xir::Op& op, Builder& builder) {
  const std::optional<float> factor = AsFactor(op);
  const std::optional<Affine> affine = AsAffine(op);
  if (!factor || !affine) return nullptr;
  xir::Op& scores = *affine->x;
  xir::Op& product = BeforeReshape(scores);
  if (product.type() != "head-matmul" || !IsTransposed(product, 1) ||
      scores.only_user() == nullptr || product.only_user() == nullptr)
    return nullptr;
  xir::Op& queries = builder.Add("mul", {&product.input(0), &builder.Floats({1}, {*factor})});
  builder.set_origin(OriginOf(product));
  return &builder.Reshape(Rebuild(product, builder, {&queries, &product.input(1)}, product.attrs()),
                          op.shape());
}

bool OnlyWeighsValues(const xir::Op& op) {
  const xir::Op* user = op.only_user();
  if (user == nullptr) return false;
  if (user->type() == "reshape") return OnlyWeighsValues(*user);
  return user->type() == "head-matmul" && !IsTransposed(*user, 1) && &user->input(0) == &op;
}

// Which of its scores an `add` or a `where` hides, as the shortest pattern of whole rows that
// repeats. It is empty if the op does anything else, or hides a whole row.
xir::Ints HiddenBy(const xir::Op& op, const xir::Op& scores) {
  xir::Graph graph;
  Builder builder(graph, Origin{"mask"});
  std::vector<xir::Op*> operands = Operands(op);
  const auto masks = [](float x) { return x <= passes::kMaskValue; };
  for (xir::Op*& operand : operands) {
    if (operand == &scores) {
      operand = &builder.Constant(Array(op.shape(), xir::kFloat32));
    } else if (op.type() == "where" && operand->data_type() == xir::kFloat32 &&
               !std::ranges::all_of(ConstantValues<float>(*operand), masks)) {
      return {};
    } else {
      operand = &builder.Constant(operand->shape(), operand->data_type(), ConstantBytes(*operand));
    }
  }
  xir::Ints hidden;
  for (const float x : ConstantValues<float>(builder.Apply(op.type(), operands))) {
    if (x != 0 && !masks(x)) return {};
    hidden.push_back(x != 0 ? 1 : 0);
  }
  for (auto row = hidden.begin(); row != hidden.end(); row += op.shape().back()) {
    if (std::count(row, row + op.shape().back(), 0) == 0) return {};
  }
  for (const int extent : std::span(op.shape()).first(op.rank() - 1)) {
    const auto period = std::ssize(hidden) / extent;
    if (!std::equal(hidden.begin() + period, hidden.end(), hidden.begin())) break;
    hidden.resize(period);
  }
  return hidden;
}

// The one operand of an `add` or a `where` that is not constant, if it has the op's shape.
xir::Op* MaskedScores(const xir::Op& op) {
  if ((op.type() != "add" && op.type() != "where") || !MayChange(op)) return nullptr;
  std::vector<xir::Op*> computed = Operands(op);
  std::erase_if(computed, [](const xir::Op* operand) { return IsConstant(*operand); });
  return computed.size() == 1 && computed[0]->shape() == op.shape() ? computed[0] : nullptr;
}

// Its rounding suits only a weighted sum.
xir::Op* Softmax(xir::Op& op, Builder& builder) {
  if (op.type() != "softmax" || !MayChange(op) || AxisOf(op) != op.rank() - 1 ||
      op.shape().back() > kMaxShares || !OnlyWeighsValues(op))
    return nullptr;
  xir::Op* masked = MaskedScores(op.input());
  xir::Op& scores = masked != nullptr ? *masked : op.input();
  if (BeforeReshape(scores).type() != "head-matmul") return nullptr;
  xir::Attrs attrs = op.attrs();
  if (masked != nullptr) {
    const xir::Ints hidden = HiddenBy(op.input(), scores);
    if (hidden.empty()) return nullptr;
    if (std::ranges::max(hidden) > 0) attrs.Set("hidden", hidden);
  }
  xir::Op& heir = builder.Add("attention-softmax", {&scores}, std::move(attrs));
  TakeName(builder.graph(), heir, op);
  return &heir;
}

xir::Op* Normalization(xir::Op& op, Builder& builder) {
  const bool in_groups = op.type() == "group_norm";
  if ((!in_groups && op.type() != "layer_norm") || !MayChange(op) ||
      op.shape().back() > kMaxNormChannels)
    return nullptr;
  xir::Attrs attrs = op.attrs();
  for (int operand = 1; const char* name : {"gains", "offsets"}) {
    const xir::Op& list = op.input(operand++);
    if (!IsConstant(list) || !AllFinite(ConstantValues<float>(list))) return nullptr;
    attrs.Set(name,
              std::vector(ConstantValues<float>(list).begin(), ConstantValues<float>(list).end()));
  }
  attrs.Set("scales", std::vector(op.shape().back(), 1.0F));
  if (in_groups) attrs.Set("num_groups", op.attr("num_groups", 1));
  if (in_groups != attrs.Has("num_groups")) return nullptr;
  return Retyped(op, builder, in_groups ? "scaled-group-norm" : "scaled-layer-norm", attrs);
}

xir::Op* AffineAfterNorm(xir::Op& op, Builder& builder) {
  const std::optional<Affine> affine = MayChange(op) ? AsAffine(op) : std::nullopt;
  if (!affine || affine->x->only_user() == nullptr) return nullptr;
  xir::Op& norm = *affine->x;
  if (!IsScaledNorm(norm)) return nullptr;
  const Norm given = Norm::Of(norm);
  const Affine both = Affine{nullptr, given.gains, given.offsets}.Then(*affine);
  if (!AllFinite(both.gains) || !AllFinite(both.offsets)) return nullptr;
  xir::Attrs attrs = norm.attrs();
  attrs.Set("gains", both.gains);
  attrs.Set("offsets", both.offsets);
  builder.set_origin(OriginOf(norm));
  return Retyped(norm, builder, norm.type(), attrs);
}

xir::Op* Transpose(xir::Op& op, Builder& builder) {
  if (op.type() != "transpose" || !MayChange(op)) return nullptr;
  return Retyped(op, builder, "permute", op.attrs());
}

void RewriteLayers(xir::Graph& graph) {
  Sweep(graph, {Product, ScaledScores, Normalization, AffineAfterNorm});
  passes::Simplify(graph);
  passes::CancelMoves(graph);
  passes::Simplify(graph);
  passes::FoldIntoWeights(graph);
  Sweep(graph, {Softmax});
}

void RewriteTransposes(xir::Graph& graph) { Sweep(graph, {Transpose}); }

// Tries `rewrite` on a copy, and applies it to the ops that then become int8.
void RewriteWhereInt8(xir::Graph& graph, void (*rewrite)(xir::Graph&)) {
  xir::Graph trial = graph;
  rewrite(trial);
  RewriteTransposes(trial);
  const Int8Plan plan = MakePlan(trial, Forms::kRewritable);
  for (const xir::Op& op : trial) {
    xir::Op* original = graph.Find(op.name());
    if (original != nullptr && FormTraitsOf(op).on_cpu && plan.float_reasons.contains(&op))
      original->attrs().Set(kLeftAttr, true);
  }
  rewrite(graph);
  for (xir::Op* op : graph.ops()) op->attrs().Erase(kLeftAttr);
}

}  // namespace

void RewriteAttention(xir::Graph& graph) {
  passes::DropSoftmaxGuards(graph);
  passes::CancelMoves(graph);
  RewriteWhereInt8(graph, RewriteLayers);
  RewriteWhereInt8(graph, RewriteTransposes);
}

}  // namespace dpuforge::quantizer
