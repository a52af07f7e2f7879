#include "op_registry/builder.h"

#include <algorithm>

#include "op_registry/attributes.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"

namespace dpuforge {
namespace {

std::vector<xir::Arg> DistributeOperands(const OpDef* def, std::span<xir::Op* const> operands) {
  if (def == nullptr) return {{"input", {operands.begin(), operands.end()}}};
  std::vector<xir::Arg> args;
  for (const ArgDef& arg : def->args) {
    // The last argument takes any surplus, which `Infer` then refuses.
    const size_t count =
        &arg == &def->args.back() ? operands.size() : std::min<size_t>(arg.max, operands.size());
    const auto taken = operands.first(count);
    if (count > 0) args.push_back({std::string(arg.name), {taken.begin(), taken.end()}});
    operands = operands.subspan(count);
  }
  return args;
}

}  // namespace

Origin OriginOf(const xir::Op& op) {
  Origin origin = {op.name()};
  origin.attrs.CopyFrom(op.attrs(), kOriginAttrs);
  return origin;
}

xir::Op& Builder::Add(std::string_view type, const std::vector<xir::Op*>& operands,
                      xir::Attrs attrs) {
  const OpDef* def = FindOpDef(type);
  const std::string name = graph_.UniqueName(fmt::format("{}/{}", origin_.stem, type));
  if (!operands.empty()) attrs.CopyFrom(origin_.attrs, kOriginAttrs);
  xir::Op op(name, std::string(type), DistributeOperands(def, operands), std::move(attrs),
             {name, {}, {}, {}});
  const TensorType result = Infer(op);
  op.output().shape = result.shape;
  op.output().type = result.type;
  if (def != nullptr && !def->in_xir) {
    op.attrs().Set("shape", result.shape);
    op.attrs().Set("data_type", result.type.name());
  }
  return graph_.Add(std::move(op), before_);
}

xir::Op& Builder::Apply(std::string_view type, const std::vector<xir::Op*>& operands,
                        xir::Attrs attrs) {
  xir::Op& op = Add(type, operands, std::move(attrs));
  const bool constant = std::ranges::all_of(
      operands, [](const xir::Op* operand) { return operand->type() == "const"; });
  if (!constant || operands.empty() || FindOpDef(type) == nullptr) return op;
  xir::Op& value = Constant(op.shape(), op.data_type(), Evaluate(op));
  graph_.Remove(op);
  return value;
}

xir::Op& Builder::AddFixed(std::string_view type, const std::vector<xir::Op*>& operands,
                           xir::Attrs attrs, int position) {
  xir::Op& op = Add(type, operands, std::move(attrs));
  op.output().attrs = FixAttrs(position);
  return op;
}

xir::Op& Builder::Constant(xir::Shape shape, xir::DataType type, xir::Bytes bytes) {
  if (shape.empty()) shape = {1};
  return Add(type == xir::kFixed8 ? "const-fix" : "const", {},
             {{"shape", shape}, {"data_type", type.name()}, {"data", bytes}});
}

xir::Op& Builder::Reshape(xir::Op& input, const xir::Shape& shape) {
  if (input.shape() == shape) return input;
  const bool fixed = input.data_type() == xir::kFixed8;
  if (input.type() == (fixed ? "reshape-fix" : "reshape")) return Reshape(input.input(), shape);
  if (fixed) return AddFixed("reshape-fix", {&input}, {{"shape", shape}}, PositionOf(input));
  return Apply("reshape", {&input}, {{"shape", shape}});
}

xir::Op& Builder::Transpose(xir::Op& input, const xir::Ints& order) {
  CheckOrder(order, input.rank());
  if (std::ranges::is_sorted(order)) return input;
  if (input.type() == "transpose") return Transpose(input.input(), Permuted(OrderOf(input), order));
  return Apply("transpose", {&input}, {{"order", order}});
}

void NameOp(xir::Graph& graph, xir::Op& op, const std::string& name) {
  if (op.name() != name) graph.Rename(op, graph.UniqueName(name));
  op.output().name = op.name();
}

void TakeName(xir::Graph& graph, xir::Op& heir, xir::Op& op) {
  const std::string name = op.name();
  NameOp(graph, op, name + "/replaced");
  NameOp(graph, heir, name);
}

xir::Bytes Evaluate(const xir::Op& op) {
  const OpDef& def = *FindOpDef(op.type());
  if (def.is_view()) return ConstantBytes(op.input());
  std::vector<const void*> inputs;
  for (const xir::Op* operand : Operands(op))
    inputs.push_back(ConstantBytes(*operand).view().data());
  Array result(op.shape(), op.data_type());
  ThreadPool pool;
  WithContext(Where(op), [&] { def.prepare(op)({inputs, result.data.data(), pool}); });
  return xir::Bytes(std::move(result.data));
}

}  // namespace dpuforge
