#include "quantizer/prepare/curves.h"

#include <algorithm>
#include <cmath>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "quantizer/prepare/config.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kMaxSteps = 24;    // Of a spelling, with each use of a value counted.
constexpr int kMaxDistance = 3;  // From its last step to the nearest use of its input.

// Evaluates element-wise arithmetic on a few numbers. There are too many spellings to match them by
// their shape.
class Probe {
 public:
  explicit Probe(const xir::Op& x) : x_(x) {}

  // Whether `op` depends on nothing but x, through arithmetic and some function that bends.
  bool Spells(const xir::Op& op) { return Follows(op) && bends_; }

  // The first of `types` that gives what `op` does, or null.
  const char* Match(const xir::Op& op, std::initializer_list<const char*> types) {
    std::vector<float> inputs = {-1e4, -200, -30, 30, 200, 1e4};
    for (int i = -40; i <= 40; ++i) inputs.push_back(static_cast<float>(i) / 5);
    xir::Op& x = builder_.Floats({static_cast<int>(inputs.size())}, inputs);
    const std::span<const float> given = ConstantValues<float>(Evaluated(op, x));
    const auto near = [](float a, float b) { return std::abs(a - b) <= 2e-5F * (1 + std::abs(b)); };
    for (const char* type : types) {
      if (std::ranges::equal(given, ConstantValues<float>(builder_.Apply(type, {&x})), near))
        return type;
    }
    return nullptr;
  }

 private:
  bool Follows(const xir::Op& op) {
    if (&op == &x_) return true;
    if (op.data_type() != xir::kFloat32) return false;
    if (IsConstant(op)) return op.output().elements() == 1;
    const OpDef* def = FindOpDef(op.type());
    if (++steps_ > kMaxSteps || def == nullptr || def->layout != Layout::kAny || def->is_view() ||
        op.shape() != x_.shape() || op.attrs().Has(kKeepFloatAttr))
      return false;
    bends_ |= op.inputs().size() == 1;
    return std::ranges::all_of(op.producers(), [&](const xir::Op* from) { return Follows(*from); });
  }

  xir::Op& Evaluated(const xir::Op& op, xir::Op& x) {
    if (&op == &x_) return x;
    if (IsConstant(op)) return builder_.Constant({1}, xir::kFloat32, ConstantBytes(op));
    std::vector<xir::Op*> operands = Operands(op);
    for (xir::Op*& operand : operands) operand = &Evaluated(*operand, x);
    return builder_.Apply(op.type(), operands, op.attrs());
  }

  const xir::Op& x_;
  int steps_ = 0;
  bool bends_ = false;
  xir::Graph graph_;
  Builder builder_ = {graph_, Origin{"probe"}};
};

// Every spelling ends in a product or a quotient.
xir::Op* AsOneOf(xir::Op& op, Builder& builder, std::initializer_list<const char*> types) {
  if ((op.type() != "mul" && op.type() != "div") || op.data_type() != xir::kFloat32) return nullptr;
  std::vector<xir::Op*> sources = {&op};
  for (int distance = 0; distance < kMaxDistance; ++distance) {
    for (const xir::Op* reader : std::exchange(sources, {})) {
      if (reader->inputs().size() <= 2)
        std::ranges::copy(reader->inputs(), std::back_inserter(sources));
    }
    for (xir::Op* x : sources) {
      if (IsConstant(*x) || x->data_type() != xir::kFloat32) continue;
      Probe probe(*x);
      const char* type = probe.Spells(op) ? probe.Match(op, types) : nullptr;
      if (type == nullptr) continue;
      xir::Attrs attrs;
      attrs.CopyFrom(op.attrs(), std::array{kOverridesAttr});
      xir::Op& curve = builder.Add(type, {x}, std::move(attrs));
      TakeName(builder.graph(), curve, op);
      return &curve;
    }
  }
  return nullptr;
}

// Whether its values become an output, and only by being moved.
bool OnlyLeaves(const xir::Op& op) {
  const bool moves = op.type() == "reshape" || op.type() == "transpose";
  return IsOutput(op) || (moves && std::ranges::all_of(op.users(), [](const xir::Op* user) {
                            return OnlyLeaves(*user);
                          }));
}

}  // namespace

std::vector<float> ValuesOf(const xir::Op& function, std::span<const float> inputs) {
  xir::Graph graph;
  Builder builder(graph, Origin{"values"});
  xir::Op& x = builder.Floats({static_cast<int>(inputs.size())}, {inputs.begin(), inputs.end()});
  const auto values = ConstantValues<float>(builder.Apply(function.type(), {&x}, function.attrs()));
  return {values.begin(), values.end()};
}

void RecognizeCurves(xir::Graph& graph) {
  Sweep(graph, {[](xir::Op& op, Builder& builder) {
          return AsOneOf(op, builder, {"gelu", "gelu-tanh", "mish", "swish", "sigmoid"});
        }});
}

void RecognizeHardSwish(xir::Graph& graph) {
  Sweep(graph,
        {[](xir::Op& op, Builder& builder) { return AsOneOf(op, builder, {"hard-swish"}); }});
}

void CopyCurvesForOutputs(xir::Graph& graph) {
  for (xir::Op* op : graph.ops()) {
    const Curve* curve = CurveOf(*op);
    if (curve == nullptr || curve->is_ramp || WhyFloatOnly(*op)) continue;
    std::vector<xir::Op*> ends = op->users();
    if (std::erase_if(ends, [](const xir::Op* user) { return !OnlyLeaves(*user); }) == 0 ||
        ends.empty())
      continue;
    xir::Op& copy = Builder(graph, *op).Add(op->type(), {&op->input()}, op->attrs());
    for (xir::Op* end : ends) xir::Graph::ReplaceInput(*end, *op, copy);
  }
}

void KeepCurvesFloat(xir::Graph& graph, const std::string& reason) {
  for (xir::Op* op : graph.ops()) {
    if (CurveOf(*op) != nullptr && !WhyFloatOnly(*op)) KeepFloat(*op, reason);
  }
}

}  // namespace dpuforge::quantizer
