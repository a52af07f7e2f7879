#include "op_registry/foreign/layers.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "op_registry/attributes.h"
#include "op_registry/foreign/weighted_sums.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "op_registry/transposes.h"

namespace dpuforge {
namespace {

bool IsFix(const xir::Op& op) { return op.type() == "fix"; }
bool Rearranges(const xir::Op& op) { return op.type() == "reshape" || IsTranspose(op); }

const xir::Op& BeforeRearranging(const xir::Op& op) {
  const xir::Op* source = &op;
  while (Rearranges(*source)) source = &source->input();
  return *source;
}

// `op`, which rearranges, on another input.
xir::Op& Again(const xir::Op& op, xir::Op& input, Builder& builder) {
  return IsTranspose(op) ? builder.Transpose(input, OrderOf(op))
                         : builder.Reshape(input, op.shape());
}

xir::Op* RearrangeParameter(xir::Op& op, Builder& builder) {
  if (!Rearranges(op)) return nullptr;
  const xir::Op& fix = BeforeRearranging(op);
  if (!IsFix(fix) || !IsConstant(fix.input())) return nullptr;
  std::vector<const xir::Op*> steps;
  for (const xir::Op* step = &op; step != &fix; step = &step->input()) steps.push_back(step);
  xir::Op* values = &fix.input();
  for (const xir::Op* step : std::views::reverse(steps)) values = &Again(*step, *values, builder);
  return &builder.Add("fix", {values}, fix.attrs());
}

// TensorFlow's dense layers have a row of weights for each input.
xir::Op* TransposeDenseWeights(xir::Op& op, Builder& builder) {
  if (op.type() != "matmul" || IsTransposed(op, 1) || op.input(1).rank() != 2 ||
      !IsParameter(op.input(1)))
    return nullptr;
  std::vector<xir::Op*> operands = Operands(op);
  operands[1] = &builder.Transpose(*operands[1], {1, 0});
  xir::Attrs attrs = op.attrs();
  attrs.Set("transpose_b", true);
  return &Rebuild(op, builder, operands, attrs);
}

// Of values that are on that grid already.
xir::Op* DropIdleFix(xir::Op& op, Builder& /*builder*/) {
  if (!IsFix(op)) return nullptr;
  const xir::Op& source = BeforeRearranging(op.input());
  return IsFix(source) && PositionOf(source) == PositionOf(op) ? &op.input() : nullptr;
}

// An activation or a pool's gain joins its layer only if it comes straight after it.
xir::Op* HoistToLayer(xir::Op& op, Builder& builder) {
  const bool is_gain = op.type() == "mul" && op.input(1).type() == "const" &&
                       op.input(1).output().elements() == 1 && op.shape() == op.input().shape();
  if (!is_gain && !AsActivation(op)) return nullptr;
  std::vector<const xir::Op*> steps;
  xir::Op* layer = &op.input();
  for (; Rearranges(*layer) && layer->only_user() != nullptr; layer = &layer->input())
    steps.push_back(layer);
  if (steps.empty() || WhyFloatOnly(*layer)) return nullptr;
  std::vector<xir::Op*> operands = {layer};
  if (is_gain) operands.push_back(&builder.Reshape(op.input(1), {1}));
  xir::Op* result = &Rebuild(op, builder, operands, op.attrs());
  for (const xir::Op* step : std::views::reverse(steps)) result = &Again(*step, *result, builder);
  return result;
}

// A concat of one tensor is how the DPU moves values to another grid.
xir::Op* Regrid(xir::Op& op, Builder& builder) {
  if (!IsFix(op)) return nullptr;
  const xir::Op& source = BeforeReshape(op.input());
  if (!IsFix(source) || IsConstant(source.input()) || !RoundsAsDpu(op)) return nullptr;
  return &Rebuild(op, builder, {&builder.Add("concat", {&op.input()}, {{"axis", -1}})}, op.attrs());
}

// Whether each result is one of its input's values, or 0. Rounding may then come before or after.
bool Picks(const xir::Op& op) {
  if (Rearranges(op)) return true;
  if (WhyFloatOnly(op)) return false;
  if (op.type() == "resize") return ResizeModeOf(op).nearest;
  if (op.type() == "pad") return std::ranges::all_of(FillsOf(op), [](float x) { return x == 0; });
  return FindForm(op)->range == RangeRule::kCopies || FindForm(op)->range == RangeRule::kJoins;
}

using Positions = std::unordered_map<const xir::Op*, int>;

constexpr int kNone = INT32_MIN;

// The position that all of `ops` have, if there is one.
int Common(const Positions& positions, std::span<xir::Op* const> ops) {
  const auto position = [&](const xir::Op* op) {
    return positions.contains(op) ? positions.at(op) : kNone;
  };
  const bool agree =
      !ops.empty() && std::ranges::count(ops, position(ops[0]), position) == std::ssize(ops);
  return agree ? position(ops[0]) : kNone;
}

// `LowerToIntegers` finds such a rounding by itself.
bool IsRoundedNext(const xir::Op& op) {
  const xir::Op* next = op.only_user();
  if (next != nullptr && next->type() == "concat") next = next->only_user();
  while (next != nullptr && next->type() == "reshape") next = next->only_user();
  return next != nullptr && IsFix(*next);
}

// Adds a `fix` to each layer whose values are on a grid, or will be rounded before they are used.
void RoundEachLayer(xir::Graph& graph) {
  const std::vector<xir::Op*> ops = graph.ops();
  Positions later;  // The rounding that all that passes through an op ends in.
  for (const xir::Op* op : std::views::reverse(ops)) {
    if (IsFix(*op) && RoundsAsDpu(*op)) later[op] = PositionOf(*op);
    if (Picks(*op)) later[op] = Common(later, op->users());
  }
  Positions grids;
  std::unordered_set<const xir::Op*> tails;
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    xir::Op& op = *ops[i];
    if (IsFix(op)) grids[&op] = PositionOf(op);
    int position = Picks(op) ? Common(grids, op.inputs()) : kNone;
    if (Rearranges(op)) {
      if (position != kNone) grids[&op] = position;
      continue;
    }
    const auto on_grid = [&](xir::Op* input) { return grids.contains(input); };
    if (!WhyFloatOnly(op) && CurveOf(op) == nullptr && std::ranges::all_of(op.inputs(), on_grid))
      tails.insert(FuseFrom(op, Fusing::kOnAnyDpu).tail);
    if (position == kNone && tails.contains(&op)) position = Common(later, op.users());
    if (position == kNone) continue;
    grids[&op] = position;
    if (IsRoundedNext(op)) continue;
    const std::vector<xir::Op*> users = op.users();
    xir::Op& fix = Builder(graph, *ops[i + 1]).Add("fix", {&op}, FixAttrs(position));
    NameOp(graph, fix, op.name() + "_fix");
    for (xir::Op* user : users) xir::Graph::ReplaceInput(*user, op, fix);
    grids[&fix] = later[&fix] = position;
  }
}

}  // namespace

void SuitInt8Forms(xir::Graph& graph) {
  Sweep(graph, {MergeViews, RearrangeParameter, DropIdleFix, MergeTransposes,
                IdleTransposeToReshape, HoistToLayer, TransposeDenseWeights});
  RoundEachLayer(graph);
  Sweep(graph, {DropIdleFix, MergeViews, MergeTransposes, FoldTransposeIntoDense});
  Sweep(graph, {RearrangeParameter, Regrid, SumToConvolution});
  RoundEachLayer(graph);
}

}  // namespace dpuforge
