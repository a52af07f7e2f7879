#include "frontend/algebra/grids.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "frontend/algebra/shapes.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend {
namespace {

// On the levels: the name of the `fake-quantize` op with the same meaning, which nothing reads yet.
constexpr std::string_view kTwinAttr = "dequantized";
// On integer sums: the names of their real values and of their step.
constexpr std::string_view kSumsAttr = "real_sums";

constexpr int kMaxMoves = 256;  // Between `ToLevels` and `FromLevels`.

std::pair<double, double> EndsOf(xir::DataType type) {
  return DispatchType(type, []<class T>(T) {
    return std::pair<double, double>(std::numeric_limits<T>::lowest(),
                                     std::numeric_limits<T>::max());
  });
}

bool AreEqual(const xir::Op& op, const Value& value) {
  return &op == &value.op() ||
         (IsConstant(op) && value.is_constant() && ConstantNumbers(op) == NumbersOf(value) &&
          (value.elements() == 1 ||
           std::ranges::equal(std::span(op.shape()).last(std::min(op.rank(), value.rank())),
                              value.shape())));
}

Value Arithmetic(const Value& levels, const Value& step, const Value& zero) {
  return (ToFloat(levels) - ToFloat(zero)) * step;
}

const xir::Op* TwinOf(const xir::Op& op, const xir::Graph& graph) {
  return graph.Find(op.attr<std::string>(kTwinAttr, ""));
}

// Each result is an element of its first input, or for a concat of any.
bool Moves(const xir::Op& op) {
  constexpr std::string_view kTypes =
      "reshape transpose strided_slice strided-view broadcast take concat maxpool2d pixel-shuffle "
      "reduction_max reduction_min";
  if (op.type() == "resize") return op.attr<std::string>("mode") == "NEAREST";
  return std::ranges::count(dpuforge::Split(kTypes, " "), op.type()) > 0;
}

// Brevitas narrows the levels with a Clip.
bool Bounds(const xir::Op& op) {
  return (op.type() == "max" || op.type() == "min") && IsConstant(op.input(1)) &&
         op.input(1).output().elements() == 1 && op.shape() == op.input().shape();
}

// Follows levels back to where they were made, and repeats the way on real values.
class Lifter {
 public:
  Lifter(const Value& step, const Value& zero, xir::DataType type)
      : builder_(step.builder()), step_(step), zero_(zero), type_(type) {}

  // Null if the levels come from elsewhere.
  xir::Op* Lift(xir::Op& op, double low = -INFINITY, double high = INFINITY) {
    if (++visited_ > kMaxMoves) return nullptr;
    const bool is_uniform = step_.elements() == 1 && zero_.elements() == 1;
    if (IsInput(op) && op.data_type() == type_ && !op.attrs().Has(kTwinAttr) &&
        AsLevels(step_, zero_, type_)) {
      const Value reals = Arithmetic({builder_, op}, step_, zero_);
      op.attrs().Set(kTwinAttr, FakeQuantize(reals, step_, zero_, type_).op().name());
    }
    if (const xir::Op* twin = TwinOf(op, builder_.graph())) {
      if (op.data_type() != type_ || !AreEqual(twin->input(1), step_) ||
          !AreEqual(twin->input(2), zero_))
        return nullptr;
      return &FakeQuantize({builder_, twin->input()}, step_, zero_,
                           std::max<double>(low, twin->attr<float>("min")),
                           std::min<double>(high, twin->attr<float>("max")))
                  .op();
    }
    if (IsConstant(op) && is_uniform)
      return &Arithmetic(Clamp({builder_, op}, low, high), step_, zero_).op();
    if (Bounds(op)) {
      const double bound = ConstantNumbers(op.input(1))[0];
      return op.type() == "max" ? Lift(op.input(), std::max(low, bound), high)
                                : Lift(op.input(), low, std::min(high, bound));
    }
    if (op.type() == "cast" && (op.data_type() == xir::kInt64 || op.data_type() == type_ ||
                                op.data_type() == xir::kFloat32))
      return Lift(op.input(), low, high);
    const bool rises = !step_.is_constant() || AsNumber(step_) > 0;
    if (!is_uniform || !rises || !Moves(op)) return nullptr;
    std::vector<xir::Op*> operands = Operands(op);
    for (xir::Op*& operand :
         std::span(operands).first(op.type() == "concat" ? operands.size() : 1)) {
      operand = Lift(*operand, low, high);
      if (operand == nullptr) return nullptr;
    }
    xir::Attrs attrs = op.attrs();
    attrs.Erase("data_type");
    return &builder_.Apply(op.type(), operands, attrs);
  }

 private:
  Builder& builder_;
  Value step_;
  Value zero_;
  xir::DataType type_;
  int visited_ = 0;
};

OptionalValue Lifted(const Value& levels, const Value& step, const Value& zero) {
  if (levels.is_counted() || levels.is_constant() || levels.is_float()) return std::nullopt;
  xir::Op* reals = Lifter(step, zero, levels.type()).Lift(levels.op());
  if (reals == nullptr || reals->shape() != levels.op().shape()) return std::nullopt;
  return Value(levels.builder(), *reals, levels.shape());
}

// Without the reshapes that give one number more axes.
const xir::Op* Bare(const xir::Op* op) { return op->type() == "reshape" ? &op->input() : op; }

}  // namespace

Value FakeQuantize(const Value& x, const Value& step, const Value& zero, double low, double high) {
  return Apply("fake-quantize", {ToFloat(x), ToFloat(step), ToFloat(zero)},
               {{"min", static_cast<float>(low)}, {"max", static_cast<float>(high)}});
}

Value FakeQuantize(const Value& x, const Value& step, const Value& zero, xir::DataType type) {
  return FakeQuantize(x, step, zero, EndsOf(type).first, EndsOf(type).second);
}

Value ToLevels(const Value& x, const Value& step, const Value& zero, double low, double high,
               xir::DataType type) {
  const Value levels = Cast(Clamp(Function("round", x / step) + ToFloat(zero), low, high), type);
  if (!levels.is_constant())
    levels.op().attrs().Set(kTwinAttr, FakeQuantize(x, step, zero, low, high).op().name());
  return levels;
}

Value ToLevels(const Value& x, const Value& step, const Value& zero, xir::DataType type) {
  return ToLevels(x, step, zero, EndsOf(type).first, EndsOf(type).second, type);
}

Value FromLevels(const Value& levels, const Value& step, const Value& zero) {
  const OptionalValue reals = Lifted(levels, step, zero);
  return reals ? *reals : Arithmetic(levels, step, zero);
}

std::optional<Reals> RealsOf(const Value& levels) {
  Builder& builder = levels.builder();
  const xir::Op* op = &levels.padded().op();
  for (int moves = 0; TwinOf(*op, builder.graph()) == nullptr; op = &op->input()) {
    if (++moves > kMaxMoves || !(Moves(*op) || Bounds(*op) || op->type() == "cast"))
      return std::nullopt;
  }
  const xir::Op& twin = *TwinOf(*op, builder.graph());
  if (twin.input(1).output().elements() != 1 || twin.input(2).output().elements() != 1)
    return std::nullopt;
  const auto scalar = [&](xir::Op& x) { return Value(builder, builder.Reshape(x, {1}), {}); };
  const Value step = scalar(twin.input(1));
  const Value zero = scalar(twin.input(2));
  const OptionalValue values = Lifted(levels, step, zero);
  return values ? std::optional(Reals{*values, step, zero}) : std::nullopt;
}

std::optional<Levels> AsLevels(const Value& step, const Value& zero, xir::DataType type) {
  const double offset = AsNumber(zero).value_or(NAN);
  if (!(std::abs(offset) <= INT16_MAX + 1) || offset != std::round(offset)) return std::nullopt;
  const Levels levels = {static_cast<float>(AsNumber(step).value_or(0)), static_cast<int>(offset)};
  return levels.Suit(NumpyName(type)) ? std::optional(levels) : std::nullopt;
}

void LiftQuantizedInputs(xir::Graph& graph) {
  struct Lifting {
    Port port;
    int index;
    std::string reals;  // The name of the op that ends its `Arithmetic`.
  };
  std::vector<Lifting> liftings;
  for (int index = 0; Port port : SignatureOf(graph).inputs) {
    if (const xir::Op* twin = TwinOf(*port.op, graph)) {
      port.levels = {ConstantValues<float>(twin->input(1))[0],
                     static_cast<int>(ConstantValues<float>(twin->input(2))[0])};
      liftings.push_back({port, index, twin->input().name()});
      graph.Find(port.op->name())->attrs().Erase(kTwinAttr);
    }
    ++index;
  }
  RemoveDeadOps(graph);
  for (const auto& [port, index, name] : liftings) {
    xir::Op& input = *graph.Find(port.op->name());
    xir::Op* reals = graph.Find(name);
    const xir::Op* step = &input;
    for (int i = 0; i < 3 && step != nullptr; ++i) step = step->only_user();
    if (reals == nullptr || step != reals) continue;
    xir::Op& lifted =
        Builder(graph, input)
            .Add("data", {}, {{"shape", input.shape()}, {"data_type", xir::kFloat32.name()}});
    MarkInput(lifted, index, port);
    xir::Graph::ReplaceUses(*reals, lifted);
    TakeName(graph, lifted, input);
    for (xir::Op* dead = reals; dead != nullptr;) {
      xir::Op* earlier = dead != &input ? &dead->input() : nullptr;
      graph.Remove(*std::exchange(dead, earlier));
    }
  }
}

void NoteSums(const Value& sums, const Value& reals, const Value& step) {
  if (!sums.is_constant())
    sums.op().attrs().Set(kSumsAttr, xir::Strings{reals.op().name(), Bare(&step.op())->name()});
}

OptionalValue RescaledSums(const Value& sums, const Value& factor) {
  if (sums.is_counted() || factor.is_counted() || !sums.is_float() || sums.op().type() != "cast")
    return std::nullopt;
  const auto* names = sums.op().input().attrs().Find<xir::Strings>(kSumsAttr);
  if (names == nullptr) return std::nullopt;
  Builder& builder = sums.builder();
  const Value reals(builder, *builder.graph().Find(names->at(0)), sums.shape());
  xir::Op& step = *builder.graph().Find(names->at(1));
  if (IsConstant(step) && factor.is_constant())
    return reals * (factor / Reshape({builder, step}, {}));
  const xir::Op& product = *Bare(&factor.op());
  for (int side = 0; side < 2 && product.type() == "mul"; ++side) {
    if (Bare(&product.input(side)) == &step && IsConstant(product.input(1 - side)))
      return reals * Reshape({builder, product.input(1 - side)}, factor.shape());
  }
  return std::nullopt;
}

}  // namespace dpuforge::frontend
