#include "compiler/partition/graph_runner.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "base/text.h"
#include "op_registry/attributes.h"
#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"

namespace dpuforge::compiler {
namespace {

constexpr std::string_view kOfAnyType =
    "data const fix fix2float float2fix reshape flatten squeeze concat transpose strided_slice";
constexpr std::string_view kOfFloats =
    "add sub mul div min max exp sigmoid tanh sin cos clamp leaky-relu softmax reduction_sum "
    "reduction_max avgpool2d depthwise-conv2d matmul";
// Of the int8 types that XIR defines.
constexpr std::string_view kNotOfInt8 = "argmax-fix reduction_max-fix prelu-fix pixel-shuffle-fix";

xir::Ints WithAxesLast(const xir::Ints& axes, int rank) {
  xir::Ints order = IdentityOrder(rank);
  std::ranges::stable_partition(order,
                                [&](int axis) { return std::ranges::count(axes, axis) == 0; });
  return order;
}

// Its softmax works on the last axis, whatever the op says.
xir::Op* Softmax(xir::Op& op, Builder& builder) {
  const int last = op.rank() - 1;
  if (AxisOf(op) == last) return nullptr;
  const xir::Ints order = WithAxesLast({AxisOf(op)}, op.rank());
  xir::Op& along =
      builder.Add("softmax", {&builder.Transpose(op.input(), order)}, {{"axis", last}});
  return &builder.Transpose(along, InverseOrder(order));
}

// Its reductions take the trailing elements, and need the rank kept.
xir::Op* Reduction(xir::Op& op, Builder& builder) {
  const int rank = op.input().rank();
  auto axes = op.attr<xir::Ints>("axis");
  for (int& axis : axes) axis = NormalizeAxis(axis, rank);
  if (axes == xir::Ints{rank - 1} && op.attr("keep_dims", false)) return nullptr;
  const auto results = static_cast<int>(op.output().elements());
  const auto each = static_cast<int>(op.input().output().elements() / results);
  xir::Op& rows =
      builder.Reshape(builder.Transpose(op.input(), WithAxesLast(axes, rank)), {1, results, each});
  return &builder.Reshape(
      builder.Add(op.type(), {&rows}, {{"axis", xir::Ints{2}}, {"keep_dims", true}}), op.shape());
}

// Its matmul ignores a bias.
xir::Op* Product(xir::Op& op, Builder& builder) {
  if (op.inputs("bias").empty()) return nullptr;
  xir::Attrs attrs;
  attrs.CopyFrom(op.attrs(), std::array<std::string_view, 2>{"transpose_a", "transpose_b"});
  xir::Op& product = builder.Add("matmul", {&op.input(0), &op.input(1)}, attrs);
  return &builder.Add("add",
                      {&product, &builder.Reshape(op.input(0, "bias"), {op.shape().back()})});
}

xir::Op* Rectifier(xir::Op& op, Builder& builder) {
  const float ceiling = op.type() == "relu6" ? 6 : INFINITY;
  return &builder.Add("clamp", {&op.input()}, {{"min", 0.0F}, {"max", ceiling}});
}

xir::Op* Negation(xir::Op& op, Builder& builder) {
  return &builder.Add("mul", {&op.input(), &builder.Floats({1}, {-1})});
}

xir::Op* Permutation(xir::Op& op, Builder& builder) {
  return &builder.AddFixed("transpose", {&op.input()}, {{"order", OrderOf(op)}}, PositionOf(op));
}

// A result whose size depends on the data is known by its `identity`.
xir::Op* Result(xir::Op& op, Builder& builder) {
  return op.input().type() == "trim"
             ? nullptr
             : &builder.Add("reshape", {&op.input()}, {{"shape", op.shape()}});
}

}  // namespace

bool GraphRunnerHasKernel(const xir::Op& op) {
  const auto among = [&](std::string_view types) {
    return std::ranges::count(Split(types, " "), op.type()) > 0;
  };
  if (IsFixedPoint(op)) return FindOpDef(op.type())->in_xir && !among(kNotOfInt8);
  return among(kOfAnyType) || (op.data_type() == xir::kFloat32 && among(kOfFloats));
}

void SuitGraphRunner(xir::Graph& graph) {
  static const xir::Map<xir::Op* (*)(xir::Op&, Builder&)> kRewrites = {
      {"softmax", Softmax}, {"reduction_sum", Reduction}, {"reduction_max", Reduction},
      {"matmul", Product},  {"relu", Rectifier},          {"relu6", Rectifier},
      {"neg", Negation},    {"identity", Result},         {"permute-fix", Permutation}};
  const std::vector<xir::Op*> ops = graph.ops();
  std::unordered_set<const xir::Op*> known(ops.begin(), ops.end());
  for (xir::Op* op : ops) {
    const auto rewrite = kRewrites.find(op->type());
    if (rewrite == kRewrites.end() || (op->data_type() != xir::kFloat32 && !IsFixedPoint(*op)))
      continue;
    Builder builder(graph, *op);
    xir::Op* heir = rewrite->second(*op, builder);
    if (heir == nullptr) continue;
    MovePort(*op, *heir);
    xir::Graph::ReplaceUses(*op, *heir);
    // The op that does the work keeps the layer's name, and the last one keeps its tensor's.
    xir::Op* worker = heir;
    for (xir::Op* added = heir; !known.contains(added); added = &added->input()) {
      added->attrs().Set(kForGraphRunnerAttr, true);
      if (added->type() == op->type()) worker = added;
    }
    const std::string tensor = op->output().name;
    const std::string inner = worker->output().name;
    worker->attrs().Erase(kForGraphRunnerAttr);
    TakeName(graph, *worker, *op);
    worker->output().name = inner;
    heir->output().name = tensor;
    for (xir::Op* added = heir; known.insert(added).second;) added = &added->input();
  }
  RemoveDeadOps(graph);
}

xir::Strings LackedByGraphRunner(const xir::Graph& graph) {
  std::set<std::string> types;
  for (const xir::Op& op : graph) {
    if (op.attr<std::string>("device", "") == "CPU" && !GraphRunnerHasKernel(op))
      types.insert(op.type());
  }
  return {types.begin(), types.end()};
}

}  // namespace dpuforge::compiler
