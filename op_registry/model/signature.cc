#include "op_registry/model/signature.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>

#include "base/text.h"
#include "op_registry/builder.h"
#include "op_registry/numeric/strides.h"

namespace dpuforge {
namespace {

constexpr int kUncompiledFormatVersion = 1;
constexpr int kFormatVersion = 2;
// It sorts after our other attributes, so it is the last thing in a file.
constexpr std::string_view kFormatAttr = "writer_format_version";
constexpr std::string_view kInputIndex = "model_input";
constexpr std::string_view kOutputIndex = "model_output";
constexpr std::string_view kCountedAxes = "user_counted_axes";
constexpr std::string_view kStep = "user_scale";
constexpr std::string_view kZero = "user_zero_point";
constexpr std::array<std::string_view, 9> kPortAttrs = {kInputIndex,  kOutputIndex, "user_name",
                                                        "user_shape", "user_order", "user_dtype",
                                                        kCountedAxes, kStep,        kZero};

Port PortOf(const xir::Op& op, const std::string& default_name) {
  Port port = {
      .op = &op,
      .name = op.attr("user_name", default_name),
      .shape = op.attr("user_shape", op.shape()),
      .order = op.attr("user_order", xir::Ints()),
      .dtype = op.attr("user_dtype",
                       NumpyName(op.data_type() == xir::kFixed8 ? xir::kFloat32 : op.data_type()))};
  if (op.attrs().Has(kStep)) port.levels = {op.attr<float>(kStep), op.attr(kZero, 0)};
  const bool is_real =
      op.data_type() == xir::kFloat32 || (op.data_type() == xir::kFixed8 && IsInput(op));
  const bool fits = port.levels
                        ? is_real && port.levels->Suit(port.dtype)
                        : port.dtype == NumpyName(op.data_type()) || port.dtype == "float16" ||
                              port.dtype == "float32" || port.dtype == "float64";
  if (!fits) {
    throw Error("'{}' is recorded with the type '{}', which does not fit its tensor", port.name,
                port.dtype);
  }
  if (!port.order.empty()) CheckOrder(port.order, static_cast<int>(port.shape.size()));
  const xir::Shape stored = port.order.empty() ? port.shape : Permuted(port.shape, port.order);
  if (stored != op.shape() && (!stored.empty() || op.output().elements() != 1)) {
    throw Error("'{}' is recorded with shape {}, but its tensor has {}", port.name,
                ListText(port.shape), ListText(op.shape()));
  }
  port.counted_axes = op.attr(kCountedAxes, xir::Ints());
  if (port.counted_axes.empty()) return port;
  const xir::Op& trim = op.type() == "identity" ? op.input() : op;
  if (trim.type() != "trim" || port.shape != op.shape())
    throw Error("'{}' is recorded with a size that depends on the data, but has none", port.name);
  port.sizes = &trim.input(1);
  return port;
}

void Mark(xir::Op& op, std::string_view index_attr, int index, const Port& port) {
  op.attrs().Set(index_attr, index);
  op.attrs().Set("user_name", port.name);
  op.attrs().Set("user_dtype", port.dtype);
  if (!port.counted_axes.empty()) op.attrs().Set(kCountedAxes, port.counted_axes);
  if (port.levels) {
    op.attrs().Set(kStep, port.levels->step);
    op.attrs().Set(kZero, port.levels->zero);
  }
  SetPortLayout(op, port.shape, port.order);
}

std::vector<Port> MarkedPorts(const xir::Graph& graph, std::string_view index_attr) {
  std::map<int, Port> by_index;
  size_t count = 0;
  for (const xir::Op& op : graph) {
    if (!op.attrs().Has(index_attr)) continue;
    by_index.emplace(op.attr<int>(index_attr), PortOf(op, op.name()));
    ++count;
  }
  std::vector<Port> ports;
  for (int index = 0; std::cmp_less(index, count); ++index) {
    if (!by_index.contains(index)) throw Error("no op has {} {}", index_attr, index);
    ports.push_back(by_index[index]);
  }
  return ports;
}

// In AMD's compiled files a result is named by its int8 tensor, which a `fix2float` then reads.
std::vector<Port> ForeignOutputs(const xir::Graph& graph) {
  std::vector<Port> ports;
  for (const std::string& name : graph.attrs.Get("return_ops", xir::Strings())) {
    const auto found =
        std::ranges::find(graph, name, [](const xir::Op& op) { return op.output().name; });
    const xir::Op* op = found != graph.end() ? &*found : graph.Find(name);
    if (op == nullptr) throw Error("return_ops names '{}', which is not in the model", name);
    const auto real = std::ranges::find(op->users(), "fix2float", &xir::Op::type);
    ports.push_back(PortOf(real != op->users().end() ? **real : *op, name));
  }
  if (!ports.empty()) return ports;
  for (const xir::Op& op : graph) {
    if (!op.users().empty() || IsConstant(op) || IsInput(op)) continue;
    ports.push_back(PortOf(op, (op.type() == "fix2float" ? op.input() : op).output().name));
  }
  return ports;
}

}  // namespace

bool Levels::Suit(std::string_view dtype) const {
  return (dtype == "int8" || dtype == "uint8" || dtype == "int16") && std::isnormal(step) &&
         step > 0 && zero >= INT16_MIN && zero <= INT16_MAX;
}

Signature SignatureOf(const xir::Graph& graph) {
  Signature signature = {MarkedPorts(graph, kInputIndex), MarkedPorts(graph, kOutputIndex)};
  if (signature.outputs.empty()) signature.outputs = ForeignOutputs(graph);
  if (signature.outputs.empty()) throw Error("the model has no outputs");
  for (const xir::Op& op : graph) {
    if (IsInput(op) && !op.attrs().Has(kInputIndex))
      signature.inputs.push_back(PortOf(op, op.output().name));
    if (!IsInput(op) && op.attrs().Has(kInputIndex))
      throw Error("op '{}' cannot be an input", op.name());
  }
  return signature;
}

bool IsCount(const xir::Op& op) { return op.type() == "count" || op.type() == "check-count"; }

bool IsQuantized(const xir::Graph& graph) {
  return graph.attrs.Has(kQuantizedAttr) || std::ranges::any_of(graph, [](const xir::Op& op) {
           return op.type() == "fix" || op.data_type() == xir::kFixed8;
         });
}

bool IsWrittenByUs(const xir::Graph& graph) {
  return std::ranges::any_of(graph, [](const xir::Op& op) { return op.attrs().Has(kInputIndex); });
}

bool IsInput(const xir::Op& op) { return op.type() == "data" || op.type() == "data-fix"; }
bool IsOutput(const xir::Op& op) { return op.attrs().Has(kOutputIndex); }

void MarkInput(xir::Op& op, int index, const Port& port) { Mark(op, kInputIndex, index, port); }

xir::Op& AddOutput(xir::Graph& graph, xir::Op& value, int index, const Port& port) {
  xir::Op& output = Builder(graph, Origin{port.name}).Add("identity", {&value});
  output.output().attrs = value.output().attrs;
  NameOp(graph, output, port.name);
  Mark(output, kOutputIndex, index, port);
  return output;
}

void MovePort(xir::Op& from, xir::Op& to) {
  to.attrs().CopyFrom(from.attrs(), kPortAttrs);
  for (const std::string_view name : kPortAttrs) from.attrs().Erase(name);
}

void SetPortLayout(xir::Op& op, const xir::Shape& user_shape, const xir::Ints& order) {
  op.attrs().Set("user_shape", user_shape);
  op.attrs().Set("user_order", order);
}

void AdoptSignature(xir::Graph& graph) {
  const Signature signature = SignatureOf(graph);
  graph.root.reset();
  graph.op_defs.clear();
  for (int index = 0; const Port& port : signature.inputs)
    MarkInput(*graph.Find(port.op->name()), index++, port);
  for (int index = 0; const Port& port : signature.outputs) {
    xir::Op& op = *graph.Find(port.op->name());
    if (op.type() != "identity" || !IsOutput(op)) {
      op.attrs().Erase(kOutputIndex);
      xir::Op& output = AddOutput(graph, op, index, port);
      NameOp(graph, output, port.name + "_");  // As AMD's compiler names a float result.
    }
    ++index;
  }
}

void RemoveDeadOps(xir::Graph& graph) {
  const std::vector<xir::Op*> ops = graph.ops();
  for (xir::Op* op : std::views::reverse(ops)) {
    if (op->users().empty() && !IsInput(*op) && !IsOutput(*op)) graph.Remove(*op);
  }
}

void FinishModel(xir::Graph& graph) {
  xir::Strings results;
  for (const Port& port : SignatureOf(graph).outputs) {
    const bool from_dpu = port.op->type() == "fix2float" && port.op->input().type() == "download";
    results.push_back((from_dpu ? port.op->input() : *port.op).output().name);
  }
  graph.attrs.Set("return_ops", results);
  graph.attrs.Set(kFormatAttr, kUncompiledFormatVersion);
  if (!graph.root) graph.root = {.name = "root", .attrs = {}, .op_names = {}, .children = {}};
}

void MarkAsCompiledByUs(xir::Graph& graph) { graph.attrs.Set(kFormatAttr, kFormatVersion); }

void CheckFormatVersion(const xir::Graph& graph) {
  const int version = graph.attrs.Get(kFormatAttr, 0);
  if (version > kFormatVersion) {
    throw Error("it has format version {}, and this release reads up to {}; upgrade dpuforge",
                version, kFormatVersion);
  }
  // A file that is cut between two fields still parses.
  if (IsWrittenByUs(graph) && version == 0) throw Error("the file is cut short");
}

}  // namespace dpuforge
