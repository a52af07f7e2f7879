#include <algorithm>
#include <optional>

#include "op_registry/attributes.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "op_registry/transposes.h"
#include "passes/passes.h"
#include "passes/trail.h"

namespace dpuforge::passes {
namespace {

// The op's attributes for inputs that have not been transposed by `order` yet.
xir::Attrs ReorderAttrs(const xir::Op& op, const OpDef& def, const xir::Ints& order) {
  xir::Attrs attrs = op.attrs();
  if (def.layout == Layout::kAny) return attrs;
  const auto moved = [&](int axis) { return order[NormalizeAxis(axis, op.rank())]; };
  if (const auto axis = attrs.values().find("axis"); axis != attrs.values().end()) {
    if (const int* single = std::get_if<int>(&axis->second)) {
      attrs.Set("axis", moved(*single));
    } else {
      auto axes = op.attr<xir::Ints>("axis");
      std::ranges::transform(axes, axes.begin(), moved);
      attrs.Set("axis", axes);
    }
  }
  for (const std::string_view name : def.per_axis_attrs) {
    const auto& values = op.attr<xir::Ints>(name);
    const size_t each = values.size() / order.size();
    xir::Ints reordered(values.size());
    for (size_t i = 0; i < values.size(); ++i)
      reordered[order[i / each] * each + i % each] = values[i];
    attrs.Set(name, reordered);
  }
  return attrs;
}

// op(transpose(x), y) becomes transpose(op(x, inverse(y))).
xir::Op* SinkTranspose(xir::Op& op, Builder& builder) {
  const OpDef* def = FindOpDef(op.type());
  if (def == nullptr || (def->layout != Layout::kAny && def->layout != Layout::kAxes))
    return nullptr;
  if (op.attr("begin_mask", 0) != 0 || op.attr("end_mask", 0) != 0) return nullptr;
  std::vector<xir::Op*> operands = Operands(op);
  const auto leader = std::ranges::find_if(
      operands, [&](const xir::Op* p) { return IsTranspose(*p) && p->rank() == op.rank(); });
  if (leader == operands.end()) return nullptr;
  const xir::Ints order = OrderOf(**leader);
  for (xir::Op*& operand : operands) {
    xir::Shape shape = operand->shape();
    shape.insert(shape.begin(), op.rank() - operand->rank(), 1);
    operand = &builder.Transpose(builder.Reshape(*operand, shape), InverseOrder(order));
  }
  return &builder.Transpose(Rebuild(op, builder, operands, ReorderAttrs(op, *def, order)), order);
}

bool IsVector(const xir::Op& op) { return std::ranges::max(op.shape()) == op.output().elements(); }

// Arithmetic broadcasts a vector by itself.
xir::Op* DropBroadcast(xir::Op& op, Builder& builder) {
  if (op.type() != "mul" && op.type() != "add") return nullptr;
  std::vector<xir::Op*> operands = Operands(op);
  for (size_t k = 0; k < 2 && operands.size() == 2; ++k) {
    if (operands[k]->type() != "broadcast" || !IsVector(operands[k]->input()) ||
        operands[1 - k]->shape() != op.shape())
      continue;
    operands[k] = &operands[k]->input();
    return &Rebuild(op, builder, operands, op.attrs());
  }
  return nullptr;
}

// Only where no other operand then needs a transpose that moves data.
xir::Op* SinkPastVectors(xir::Op& op, Builder& builder) {
  const xir::Op* leader = nullptr;
  for (const xir::Op* operand : op.producers()) {
    if (!IsTranspose(*operand) && IsVector(*operand)) continue;
    if (!IsTranspose(*operand) || (leader != nullptr && OrderOf(*leader) != OrderOf(*operand)))
      return nullptr;
    leader = operand;
  }
  return leader != nullptr ? SinkTranspose(op, builder) : nullptr;
}

// reshape(transpose(x)) becomes transpose(reshape(x)), if the reshape only adds or drops the height
// of a map. The transposes around one-dimensional layers then meet.
xir::Op* SinkThroughHeight(xir::Op& op, Builder& builder) {
  if (op.type() != "reshape" || !IsTranspose(op.input())) return nullptr;
  xir::Op& source = op.input().input();
  const xir::Shape& from = source.shape();
  const xir::Ints to_planes = {0, 3, 1, 2};
  const xir::Ints to_rows = {0, 2, 1};
  if (OrderOf(op.input()) == to_planes && from[1] == 1 &&
      op.shape() == xir::Shape{from[0], from[3], from[2]})
    return &builder.Transpose(builder.Reshape(source, {from[0], from[2], from[3]}), to_rows);
  if (OrderOf(op.input()) == to_rows && op.shape() == xir::Shape{from[0], from[2], 1, from[1]})
    return &builder.Transpose(builder.Reshape(source, {from[0], 1, from[1], from[2]}), to_planes);
  return nullptr;
}

// The order in which an input's first layers want it. Only ops that a transpose can cross may lie
// on the way.
std::optional<xir::Ints> WantedOrder(const xir::Op& input) {
  constexpr size_t kMaxVisited = 64;
  std::vector<const xir::Op*> reached = {&input};
  for (size_t next = 0; next < std::min(reached.size(), kMaxVisited); ++next) {
    for (const xir::Op* user : reached[next]->users()) {
      const OpDef* def = FindOpDef(user->type());
      if (IsTranspose(*user)) return OrderOf(*user);
      if (input.rank() == 3 && user->type() == "reshape" && user->rank() == 4 &&
          user->shape()[2] == 1 && user->only_user() != nullptr &&
          IsTranspose(*user->only_user())) {
        return xir::Ints{0, 2, 1};
      }
      if (def != nullptr && (def->layout == Layout::kAny || def->layout == Layout::kAxes) &&
          user->rank() == input.rank())
        reached.push_back(user);
    }
  }
  return std::nullopt;
}

// The earlier tensor that has the elements of `op`, transposed by `order`, in the same places.
xir::Op* InPlaceOf(xir::Op& op, const xir::Ints& order) {
  for (Trail trail(op, order); trail.StepBack();) {
    if (trail.source().output().elements() != op.output().elements()) break;
    if (std::ranges::is_sorted(trail.places())) return &trail.source();
  }
  return nullptr;
}

xir::Op* MovesToReshape(xir::Op& op, Builder& builder) {
  if (!IsTranspose(op) || op.input().type() != "reshape") return nullptr;
  xir::Op* source = InPlaceOf(op.input(), OrderOf(op));
  return source != nullptr ? &builder.Reshape(*source, op.shape()) : nullptr;
}

// reshape(transpose(x)) becomes transpose(reshape(x)), if a later transpose cancels that one. It is
// how the pixels of a map become tokens.
xir::Op* SinkThroughReshape(xir::Op& op, Builder& builder) {
  if (op.type() != "reshape" || !IsTranspose(op.input())) return nullptr;
  const std::optional<xir::Ints> order = WantedOrder(op);
  if (!order || std::ssize(*order) != op.rank()) return nullptr;
  xir::Op* source = InPlaceOf(op, *order);
  if (source == nullptr) return nullptr;
  return &builder.Transpose(builder.Reshape(*source, Permuted(op.shape(), *order)),
                            InverseOrder(*order));
}

// The port's order, which may be empty, followed by `order`.
xir::Ints Then(const Port& port, const xir::Ints& order) {
  return port.order.empty() ? order : Permuted(port.order, order);
}

void AbsorbIntoInput(xir::Graph& graph, const Port& port) {
  xir::Op& input = *graph.Find(port.op->name());
  const xir::Ints order = WantedOrder(input).value_or(xir::Ints());
  if (order.empty() || order[0] != 0) return;
  Builder builder(graph, input);
  xir::Op& moved = builder.Add(
      "data", {},
      {{"shape", Permuted(input.shape(), order)}, {"data_type", input.data_type().name()}});
  MovePort(input, moved);
  SetPortLayout(moved, port.shape, Then(port, order));
  xir::Graph::ReplaceUses(input, builder.Transpose(moved, InverseOrder(order)));
  TakeName(graph, moved, input);
  graph.Remove(input);
}

void AbsorbIntoOutput(xir::Graph& graph, const Port& port) {
  xir::Op& output = *graph.Find(port.op->name());
  xir::Op& transpose = output.input();
  if (!IsTranspose(transpose)) return;
  SetPortLayout(output, port.shape, Then(port, InverseOrder(OrderOf(transpose))));
  output.output().shape = transpose.input().shape();
  xir::Graph::ReplaceInput(output, transpose, transpose.input());
}

}  // namespace

void PropagateLayout(xir::Graph& graph) {
  Sweep(graph, {MergeTransposes, SinkTranspose, SinkThroughHeight});
  for (const Port& port : SignatureOf(graph).inputs) AbsorbIntoInput(graph, port);
  Sweep(graph, {MergeTransposes, SinkTranspose, SinkThroughHeight});
  for (const Port& port : SignatureOf(graph).outputs) AbsorbIntoOutput(graph, port);
  // Last, because a reshape no longer cancels against a transpose.
  Sweep(graph, {IdleTransposeToReshape, FoldTransposeIntoDense});
  MergeDuplicates(graph);
}

void CancelMoves(xir::Graph& graph) {
  Sweep(graph, {MergeTransposes, MovesToReshape});
  Sweep(graph, {SinkThroughReshape, MergeTransposes, SinkTranspose});
  Sweep(graph, {MovesToReshape, IdleTransposeToReshape});
}

void AlignMapsWithVectors(xir::Graph& graph) {
  Sweep(graph, {DropBroadcast, MergeTransposes, SinkPastVectors});
  Sweep(graph, {IdleTransposeToReshape});
}

}  // namespace dpuforge::passes
