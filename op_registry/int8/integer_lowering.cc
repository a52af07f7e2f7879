#include "op_registry/int8/integer_lowering.h"

#include <map>

#include "op_registry/attributes.h"
#include "op_registry/foreign/layers.h"
#include "op_registry/foreign/spell_out.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"

namespace dpuforge {
namespace {

bool IsReshape(const xir::Op& op) {
  return FindOpDef(op.type()) != nullptr && FindOpDef(op.type())->is_view();
}

class IntegerLowering {
 public:
  explicit IntegerLowering(xir::Graph& graph) : graph_(graph) {}

  void Run() {
    for (xir::Op* op : graph_.ops()) {
      if (op->type() == "fix" && op->input().type() != "const") LowerFix(*op);
      if (op->type() == "argmax") LowerArgmax(*op);
    }
    RemoveDeadOps(graph_);
    // The names are free now, and layers keep those of the quantized model.
    for (const auto& [name, wanted] : names_) {
      xir::Op* op = graph_.Find(name);
      if (op == nullptr) continue;
      NameOp(graph_, *op, wanted.op);
      if (!wanted.tensor.empty() && graph_.Find(wanted.tensor) == nullptr)
        op->output().name = wanted.tensor;
    }
  }

 private:
  struct Names {
    std::string op;
    std::string tensor = {};
  };

  void LowerFix(xir::Op& fix) {
    const int position = PositionOf(fix);
    Builder builder(graph_, fix);
    xir::Op* fixed = Produce(fix.input(), position, fix);
    if (fixed == nullptr)
      fixed = &builder.AddFixed("float2fix", {&fix.input()}, fix.attrs(), position);
    names_.try_emplace(fixed->name(), Names{fix.name()}).first->second.tensor = fix.name();
    xir::Graph::ReplaceUses(fix, builder.Add("fix2float", {fixed}, FixAttrs(position)));
  }

  // Rounding keeps the order of values on a grid, so this needs no `fix` after it.
  void LowerArgmax(xir::Op& op) {
    const xir::Op& input = op.input();
    const int axis = AxisOf(op);
    if (input.type() != "fix2float" || input.rank() != 4 || axis != 3 ||
        input.shape()[axis] > INT8_MAX + 1 || op.users().empty() ||
        op.attrs().Has(kKeepFloatAttr)) {
      return;
    }
    Builder builder(graph_, op);
    xir::Op& index = builder.AddFixed("argmax-fix", {&input.input()}, {{"axis", axis}}, 0);
    names_[index.name()] = {op.name()};
    xir::Op& real = builder.Add("fix2float", {&index}, FixAttrs(0));
    xir::Graph::ReplaceUses(op,
                            builder.Add("cast", {&real}, {{"data_type", op.data_type().name()}}));
  }

  // An int8 op, placed before `place`, that computes `tail` at `position`; or null.
  xir::Op* Produce(xir::Op& tail, int position, const xir::Op& place) {
    if (tail.only_user() == nullptr) return nullptr;
    xir::Op* result = nullptr;
    if (IsReshape(tail)) result = Produce(tail.input(), position, place);
    // The head is the tail itself, or the op before its activation or gain.
    for (xir::Op* head : {tail.inputs().empty() ? nullptr : &tail.input(), &tail}) {
      // A curve that the quantizer has left as it is stays exact.
      if (result != nullptr || head == nullptr || WhyFloatOnly(*head) || CurveOf(*head) != nullptr)
        continue;
      const FusedLayer layer = FuseFrom(*head, Fusing::kOnAnyDpu);
      if (layer.tail == &tail) result = Lower(layer, position, place);
    }
    return result != nullptr ? &Builder(graph_, place).Reshape(*result, tail.shape()) : nullptr;
  }

  xir::Op* Lower(const FusedLayer& layer, int position, const xir::Op& place) {
    const xir::Op& head = *layer.head;
    Builder builder(graph_, place);
    builder.set_origin(OriginOf(head));
    std::vector<xir::Op*> operands;
    for (xir::Op* operand : Operands(head)) {
      xir::Op* fixed = AsFixed(*operand, builder);
      // AMD's quantizer gives a concat's inputs no position of their own.
      if (fixed == nullptr && layer.form().range == RangeRule::kJoins)
        fixed = Produce(*operand, position, place);
      if (fixed == nullptr) return nullptr;
      operands.push_back(fixed);
    }
    xir::Op* result = layer.Lower(std::move(operands), position, builder);
    if (result == nullptr)
      layer.head->attrs().Set(kFloatReasonAttr, "no DPU can apply its fix positions");
    if (result != nullptr) names_[result->name()] = {head.name()};
    return result;
  }

  // The int8 twin of a float tensor whose values lie on a grid; or null.
  xir::Op* AsFixed(xir::Op& op, Builder& builder) {
    if (op.type() == "fix2float") return &op.input();
    if (op.type() == "fix") {  // Of a constant: the others are gone by now.
      xir::Op& rounded = builder.AddFixed("float2fix", {&op.input()}, op.attrs(), PositionOf(op));
      xir::Op& constant = builder.Constant(op.shape(), xir::kFixed8, Evaluate(rounded));
      constant.output().attrs = rounded.output().attrs;
      names_[constant.name()] = {op.input().name()};
      return &constant;
    }
    if (!IsReshape(op) && op.type() != "transpose") return nullptr;
    xir::Op* source = AsFixed(op.input(), builder);
    if (source == nullptr) return nullptr;
    if (IsReshape(op)) return &builder.Reshape(*source, op.shape());
    return &builder.AddFixed("float2fix", {&op}, FixAttrs(PositionOf(*source)),
                             PositionOf(*source));
  }

  xir::Graph& graph_;
  std::map<std::string, Names> names_;  // By the present name.
};

}  // namespace

void LowerToIntegers(xir::Graph& graph) {
  const bool is_foreign = IsForeignSource(graph);
  AdoptSignature(graph);
  if (is_foreign) {
    SpellOut(graph);
    if (IsQuantized(graph)) SuitInt8Forms(graph);
  }
  IntegerLowering(graph).Run();
}

}  // namespace dpuforge
