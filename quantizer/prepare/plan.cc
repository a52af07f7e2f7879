#include "quantizer/prepare/plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"

namespace dpuforge::quantizer {
namespace {

using OpSet = std::unordered_set<const xir::Op*>;

bool IsOneOf(const xir::Op& op, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, op.type()) != types.end();
}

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
      if (!results_.contains(op) && HasForm(*op) && IsWorthQuantizing(*op)) AddLayer(*op);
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
           !op.attrs().Has(kKeepFloatAttr) && (IsOneOf(op, {"sub", "relu6"}) || AsAffine(op));
  }

  static FusedLayer Fused(xir::Op& op) {
    return WhyFloatOnly(op) ? FusedLayer{&op, &op} : FuseFrom(op);
  }

  [[nodiscard]] bool Leaves(const xir::Op& tensor) const {
    return std::ranges::any_of(tensor.users(), [&](const xir::Op* user) {
      return user->type() == "reshape" ? Leaves(*user) : !heads_.contains(user);
    });
  }

  [[nodiscard]] bool IsWorthQuantizing(const xir::Op& op) const {
    if (HasWeights(op)) return true;
    const auto count = [&](const auto& test) {
      return std::ranges::count_if(op.inputs(),
                                   [&](xir::Op* input) { return test(BeforeReshape(*input)); });
    };
    const auto from_dpu = count([&](const xir::Op& source) { return results_.contains(&source); });
    const auto from_outside = count([](const xir::Op& source) { return IsInput(source); });
    const auto constants = count([](const xir::Op& source) { return IsConstant(source); });
    if (from_dpu == 0 && RemovesLargeOffset(op)) return false;
    if (leading_.contains(&op)) return from_dpu + from_outside > 0 || CostsNoAccuracy(op);

    // Final results of different kinds, such as boxes and scores, must not share one scale.
    if (from_dpu + from_outside + constants < std::ssize(op.inputs()) ||
        IsOneOf(op, {"concat", "strided_slice", "gather-channels", "pad", "neg"})) {
      return false;
    }
    if (constants > 0 && op.type() != "parametric-relu") {  // A BatchNorm, but no decoding.
      const std::optional<Affine> affine = AsAffine(op);
      return affine && from_dpu > 0 && op.rank() == 4 &&
             affine->gains.size() + affine->offsets.size() > 2;
    }
    return op.type() != "mul" ||
           count([](const xir::Op& source) { return source.type() == "hard-sigmoid"; }) > 0;
  }

  // For an op between the CPU and a layer with weights, where the values are rounded in any case.
  [[nodiscard]] bool CostsNoAccuracy(const xir::Op& op) const {
    if (!IsOneOf(op, {"strided_slice", "gather-channels"}))
      return FindOpDef(op.type())->layout != Layout::kAny;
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

bool Int8Layer::copies() const {
  return IsOneOf(head(), {"maxpool2d", "reduction_max", "relu", "resize", "strided_slice",
                          "pixel-shuffle", "gather-channels"});
}

Int8Plan MakePlan(xir::Graph& graph, Forms forms) { return std::move(Planner(graph, forms).plan); }

xir::Op& BeforeReshape(xir::Op& op) {
  xir::Op* source = &op;
  while (source->type() == "reshape") source = &source->input();
  return *source;
}

Affine Affine::Then(const Affine& next) const {
  const size_t count =
      std::max({gains.size(), offsets.size(), next.gains.size(), next.offsets.size()});
  const auto at = [](const std::vector<float>& values, size_t i) {
    return values[i % values.size()];
  };
  Affine both = {x, {}, {}};
  for (size_t i = 0; i < count; ++i) {
    both.gains.push_back(at(gains, i) * at(next.gains, i));
    both.offsets.push_back(at(offsets, i) * at(next.gains, i) + at(next.offsets, i));
  }
  return both;
}

std::optional<Affine> AsAffine(const xir::Op& op) {
  if (op.data_type() != xir::kFloat32) return std::nullopt;
  if (op.type() == "neg") return Affine{&op.input(), {-1}};
  if (!IsOneOf(op, {"add", "sub", "mul", "div"})) return std::nullopt;
  const int side = IsConstant(op.input(0)) ? 1 : 0;
  xir::Op* x = &op.input(side);
  const xir::Op& constant = op.input(1 - side);
  if (!IsConstant(constant) || constant.output().elements() != constant.shape().back() ||
      x->shape() != op.shape())
    return std::nullopt;
  const std::span<const float> given = ConstantValues<float>(constant);
  std::vector<float> values(given.begin(), given.end());
  if (op.type() == "add") return Affine{x, {1}, values};
  if (op.type() == "mul") return Affine{x, values};
  if (side == 1) return op.type() == "sub" ? std::optional(Affine{x, {-1}, values}) : std::nullopt;
  for (float& value : values) value = op.type() == "sub" ? -value : 1 / value;
  if (op.type() == "sub") return Affine{x, {1}, values};
  if (!std::ranges::all_of(values, [](float gain) { return std::isfinite(gain); }))
    return std::nullopt;
  return Affine{x, values};
}

}  // namespace dpuforge::quantizer
