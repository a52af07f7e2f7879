#include "quantizer/prepare/plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "quantizer/prepare/affine.h"

namespace dpuforge::quantizer {
namespace {

using OpSet = std::unordered_set<const xir::Op*>;

bool HasFiniteConstants(const xir::Op& op) {
  return std::ranges::all_of(op.inputs(), [](const xir::Op* input) {
    return !IsConstant(*input) || input->data_type() != xir::kFloat32 ||
           std::ranges::all_of(ConstantValues<float>(*input),
                               [](float x) { return std::isfinite(x); });
  });
}

// A normalisation such as (x - 1000) / 10 has to see its input before that is rounded.
bool RemovesLargeOffset(const xir::Op& op) {
  constexpr float kLargest = 4;  // Of a result that is about 1.
  std::optional<Affine> whole = AsAffine(op);
  for (const xir::Op* next = op.only_user(); whole && next != nullptr; next = next->only_user()) {
    const std::optional<Affine> step = AsAffine(*next);
    if (!step) break;
    whole = whole->Then(*step);
  }
  return whole &&
         std::ranges::any_of(whole->offsets, [](float x) { return std::abs(x) > kLargest; });
}

class Planner {
 public:
  Planner(xir::Graph& graph, Forms forms) : forms_(forms) {
    const std::vector<xir::Op*> ops = graph.ops();
    for (xir::Op* op : std::views::reverse(ops)) {
      if (op->type() != "reshape" && !HasForm(*op)) continue;
      if (HasWeights(*op) ||
          std::ranges::any_of(Fused(*op).tail->users(),
                              [&](const xir::Op* user) { return leading_.contains(user); }))
        leading_.insert(op);
    }
    for (xir::Op* op : ops) {
      if (results_.contains(op)) continue;
      if (!HasForm(*op)) {
        if (!WhyFloatOnly(*op)) plan.float_reasons[op] = "int8 cannot hold one of its constants";
      } else if (const Reason reason = WhyNotWorthQuantizing(*op)) {
        plan.float_reasons[op] = *reason;
      } else {
        AddLayer(*op);
      }
    }
    OpSet followed;
    for (const xir::Op* op : std::views::reverse(ops)) {
      if (!heads_.contains(op) && !followed.contains(op)) continue;
      for (const xir::Op* producer : op->producers()) followed.insert(producer);
    }
    for (Point& point : plan.points) {
      point.leaves = Leaves(*point.tensor);
      point.is_last = !followed.contains(point.tensor);
    }
  }

  Int8Plan plan;

 private:
  [[nodiscard]] bool HasForm(const xir::Op& op) const {
    if (!HasWeights(op) && !HasFiniteConstants(op)) return false;  // A mask holds infinities.
    if (!WhyFloatOnly(op)) return true;
    return forms_ == Forms::kRewritable && op.data_type() == xir::kFloat32 &&
           !op.attrs().Has(kKeepFloatAttr) &&
           (op.type() == "sub" || op.type() == "relu6" || AsAffine(op));
  }

  static FusedLayer Fused(xir::Op& op) {
    return WhyFloatOnly(op) ? FusedLayer{&op, &op} : FuseFrom(op);
  }

  [[nodiscard]] bool Leaves(const xir::Op& tensor) const {
    return std::ranges::any_of(tensor.users(), [&](const xir::Op* user) {
      return user->type() == "reshape" ? Leaves(*user) : !heads_.contains(user);
    });
  }

  // Of an op that has a form.
  [[nodiscard]] Reason WhyNotWorthQuantizing(const xir::Op& op) const {
    constexpr const char* kFromCpu =
        "it reads float values from the CPU, so it stays float with them";
    constexpr const char* kFinal =
        "no layer with weights follows it on the DPU, and float keeps its accuracy";
    if (HasWeights(op)) return std::nullopt;
    const auto count = [&](const auto& test) {
      return std::ranges::count_if(op.inputs(),
                                   [&](xir::Op* input) { return test(BeforeReshape(*input)); });
    };
    const auto from_dpu = count([&](const xir::Op& source) { return results_.contains(&source); });
    const auto from_outside = count([](const xir::Op& source) { return IsInput(source); });
    const auto constants = count([](const xir::Op& source) { return IsConstant(source); });
    if (from_dpu == 0 && RemovesLargeOffset(op))
      return "it removes a large offset, which has to go before the values are rounded";
    if (FormTraitsOf(op).on_cpu) {
      if (from_dpu < std::ssize(op.inputs())) return kFromCpu;
      return leading_.contains(&op) ? Reason() : kFinal;
    }
    if (leading_.contains(&op))
      return from_dpu + from_outside > 0 || CostsNoAccuracy(op) ? Reason() : kFromCpu;
    if (const Curve* curve = CurveOf(op); curve != nullptr && !curve->is_ramp) return kFinal;
    if (from_dpu + from_outside + constants < std::ssize(op.inputs())) return kFromCpu;

    if (op.attrs().Has(kJoinsOutputsAttr)) return std::nullopt;

    // Final results of different kinds, such as boxes and scores, must not share one scale.
    const FormTraits traits = FormTraitsOf(op);
    if (traits.regroups || op.type() == "neg") return kFinal;
    if (constants > 0 && !traits.slopes) {  // A BatchNorm, but no decoding.
      const std::optional<Affine> affine = AsAffine(op);
      const bool normalizes = affine && from_dpu > 0 && op.rank() == 4 &&
                              affine->gains.size() + affine->offsets.size() > 2;
      return normalizes ? Reason() : kFinal;
    }
    const auto gates = count([](const xir::Op& source) { return FormTraitsOf(source).gate; });
    return op.type() != "mul" || gates > 0 ? Reason() : kFinal;
  }

  // For an op between the CPU and a layer with weights, where the values are rounded in any case.
  [[nodiscard]] bool CostsNoAccuracy(const xir::Op& op) const {
    const Int8Form* form = FindForm(op);
    const bool picks =
        form != nullptr && form->traits.regroups && form->range == RangeRule::kCopies;
    if (!picks) return FindOpDef(op.type())->layout != Layout::kAny;
    return op.rank() == 4 && std::ranges::all_of(op.input().users(), [&](const xir::Op* user) {
             return leading_.contains(user);
           });
  }

  size_t PointOf(xir::Op& tensor) {
    const auto [entry, is_new] = points_.try_emplace(&tensor, plan.points.size());
    if (is_new) plan.points.push_back({tensor.name(), &tensor});
    return entry->second;
  }

  void AddLayer(xir::Op& head) {
    Int8Layer layer = {Fused(head), {}, {}, 0};
    for (xir::Op* operand : Operands(head)) {
      if (HasWeights(head) && !layer.inputs.empty()) {
        layer.parameters.push_back(
            {head.name() + (layer.parameters.empty() ? ".weights" : ".bias"), operand});
      } else {
        layer.inputs.push_back(PointOf(BeforeReshape(*operand)));
      }
    }
    if (layer.curve() != nullptr) plan.points[layer.inputs[0]].feeds_curve = true;
    layer.output = PointOf(*layer.ops.tail);
    plan.points[layer.output].layer = plan.layers.size();
    heads_.insert(&head);
    results_.insert(layer.ops.tail);
    plan.layers.push_back(std::move(layer));
  }

  Forms forms_;
  OpSet leading_;  // A layer with weights can be reached from these through int8 forms alone.
  OpSet heads_;
  OpSet results_;
  std::unordered_map<const xir::Op*, size_t> points_;
};

}  // namespace

Int8Plan MakePlan(xir::Graph& graph, Forms forms) { return std::move(Planner(graph, forms).plan); }

}  // namespace dpuforge::quantizer
