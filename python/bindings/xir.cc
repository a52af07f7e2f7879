// A graph's ops and tensors as they are stored, for the Vitis AI interfaces.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "base/text.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/numeric/quantize_values.h"
#include "python/bindings/arrays.h"
#include "python/bindings/support.h"
#include "runtime/session.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;
using Names = std::vector<std::string>;

template <class T>
nb::object ToPython(const T& value) {
  if constexpr (std::is_same_v<T, std::monostate>) {
    return nb::none();
  } else if constexpr (std::is_same_v<T, xir::Bytes>) {
    return nb::bytes(value.view().data(), value.view().size());
  } else if constexpr (std::is_same_v<T, std::string>) {
    return nb::cast(ValidUtf8(value));
  } else if constexpr (std::is_same_v<T, xir::AttrValue>) {
    return std::visit([](const auto& held) { return ToPython(held); }, value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast(value);
  } else if constexpr (requires { typename T::mapped_type; }) {
    nb::dict items;
    for (const auto& [key, item] : value) items[ToPython(key)] = ToPython(item);
    return items;
  } else {
    nb::list items;
    for (const auto& item : value) items.append(ToPython<typename T::value_type>(item));
    return items;
  }
}

nb::tuple SubgraphRecord(const xir::Subgraph& subgraph) {
  nb::list children;
  for (const xir::Subgraph& child : subgraph.children) children.append(SubgraphRecord(child));
  return nb::make_tuple(subgraph.name, ToPython(subgraph.attrs.values()), subgraph.op_names,
                        children);
}

nb::typed<nb::tuple, nb::str, AttrDict, nb::typed<nb::list, nb::any>, nb::any> GraphRecord(
    const xir::Graph& graph) {
  nb::list ops;
  for (const xir::Op& op : graph) {
    nb::dict args;
    for (const xir::Arg& arg : op.args()) {
      nb::list producers;
      for (const xir::Op* producer : arg.ops) producers.append(producer->name());
      args[ToPython(arg.name)] = producers;
    }
    const xir::Tensor& tensor = op.output();
    ops.append(nb::make_tuple(op.name(), op.type(), args, ToPython(op.attrs().values()),
                              nb::make_tuple(tensor.name, tensor.shape, ToLower(tensor.type.name()),
                                             tensor.bytes(), ToPython(tensor.attrs.values()))));
  }
  return nb::make_tuple(graph.name, ToPython(graph.attrs.values()), ops,
                        SubgraphRecord(graph.root.value_or(xir::Subgraph{"root", {}, {}, {}})));
}

// A session of this graph takes and gives its tensors as they are stored, so maps are NHWC.
xir::Graph InStoredLayout(xir::Graph graph) {
  graph.attrs.Erase(kTaskAttr);
  const Signature signature = SignatureOf(graph);
  for (const std::vector<Port>& ports : {signature.inputs, signature.outputs}) {
    for (const Port& port : ports)
      SetPortLayout(*graph.Find(port.op->name()), port.op->shape(), {});
  }
  return graph;
}

// The result of the layer that starts at `op`, rounded if the graph rounds it.
xir::Op& LayerResult(xir::Op& op) {
  for (const xir::Op* tail : {&op, WhyFloatOnly(op) ? &op : FuseFrom(op).tail}) {
    if (xir::Op* user = tail->only_user(); user != nullptr && user->type() == "fix") return *user;
  }
  return op;
}

// The results become a flat tuple, with these layers' after the model's own.
xir::Graph WithOutputs(xir::Graph graph, const Names& names) {
  if (IsCompiled(graph))
    throw Error("outputs cannot be added to a compiled model; give the quantized one");
  AdoptSignature(graph);
  graph.attrs.Erase(kOutputTreeAttr);
  graph.attrs.Erase(kTaskAttr);
  for (const std::string& name : names) {
    xir::Op* op = graph.Find(name);
    if (op == nullptr) {
      Names known;
      for (const xir::Op& other : graph) known.push_back(other.name());
      throw Error("there is no layer '{}'{}; `dpuforge inspect --verbose` lists them", name,
                  Suggestion(name, known));
    }
    xir::Op& result = LayerResult(*op);
    if (IsOutput(result) ||
        std::ranges::any_of(result.users(), [](const xir::Op* user) { return IsOutput(*user); }))
      continue;
    AddOutput(graph, result, static_cast<int>(SignatureOf(graph).outputs.size()),
              {nullptr, name + "_output", result.shape(), {}, NumpyName(result.data_type())});
  }
  FinishModel(graph);
  return graph;
}

// Calls `see(name, array, position)` with each tensor of a run. Only int8 ones have a position.
void TraceTensors(const xir::Graph& graph, const std::vector<InputArray>& inputs,
                  const nb::callable& see) {
  Session session(graph, {.plain_kernels = true});  // The tuned ones fuse tensors away.
  const runtime::Observer observer = [&](const xir::Op& op, const void* data) {
    if (op.type() == "fix2float") return;
    Array array(op.shape(), op.data_type());
    std::memcpy(array.data.data(), data, array.data.size());
    see(op.output().name, ToNumpy(std::move(array)),
        op.data_type() == xir::kFixed8 ? nb::cast(PositionOf(op)) : nb::none());
  };
  session.Run(ViewsOf(inputs), observer);
}

OutputArray Quantized(const InputArray& values, int position, const std::string& name) {
  const ArrayView view = ViewOf(values);
  if (view.type != xir::kFloat32) throw InternalError("only float32 is quantized");
  Array result(view.shape, xir::kInt8);
  QuantizeValues({static_cast<const float*>(view.data), values.size()}, position,
                 result.values<int8_t>().data(), name);
  return ToNumpy(std::move(result));
}

}  // namespace

void BindXir(nb::module_& module) {
  module.def("graph_record", GraphRecord);
  module.def("in_stored_layout", InStoredLayout);
  module.def("with_outputs", WithOutputs);
  module.def("trace_tensors", TraceTensors);
  module.def("quantize_values", Quantized);
  module.def("ports", [](const xir::Graph& graph) {
    const Signature signature = SignatureOf(graph);
    std::vector<std::vector<std::tuple<std::string, xir::Shape, xir::Ints, Port>>> ends;
    for (const std::vector<Port>& ports : {signature.inputs, signature.outputs}) {
      ends.emplace_back();
      for (const Port& port : ports)
        ends.back().emplace_back(port.op->name(), port.op->shape(), port.order, port);
    }
    return ends;
  });
}

}  // namespace dpuforge::python
