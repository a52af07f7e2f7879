// A graph's ops, for the interpreter that runs them in PyTorch.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/int8/moves.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "python/bindings/arrays.h"
#include "python/bindings/support.h"
#include "quantizer/statistics/excerpt.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;

template <class... Kinds>
void Put(nb::dict& attrs, const xir::Attrs& source) {
  for (const auto& entry : source.values()) {
    ((std::holds_alternative<Kinds>(entry.second)
          ? void(attrs[entry.first.c_str()] = std::get<Kinds>(entry.second))
          : void()),
     ...);
  }
}

// Windows and slices come resolved, so that their rules stand in one place.
AttrDict AttrsOf(const xir::Op& op) {
  AttrDict attrs;
  const auto put = Put<bool, int, int64_t, float, std::string, xir::Ints, std::vector<int64_t>,
                       std::vector<float>>;
  put(attrs, op.attrs());
  if (WindowKindOf(op).family != WindowKind::kNone) put(attrs, ReadWindow(op).ToAttrs());
  if (IsConvolution(op)) attrs["group"] = ReadConvShape(op).groups;
  if (op.type() != "strided_slice") return attrs;
  const Moves moves = MovesOf(op);
  std::vector<xir::Ints> runs;
  for (const AxisMove& move : moves.blocks.at(0)) {
    const bool whole = move.from_step == 1 && move.count == op.input().shape()[runs.size()];
    runs.push_back(whole ? xir::Ints() : xir::Ints{move.from, move.count, move.from_step});
  }
  attrs["runs"] = runs;
  return attrs;
}

const xir::Op& Named(const xir::Graph& graph, const std::string& name) {
  const xir::Op* op = graph.Find(name);
  if (op == nullptr) throw Error("the graph has no op '{}'", name);
  return *op;
}

}  // namespace

void BindNodes(nb::module_& module) {
  nb::class_<xir::Op>(module, "Node")
      .def_prop_ro("name", &xir::Op::name)
      .def_prop_ro("type", &xir::Op::type)
      .def_prop_ro("shape", &xir::Op::shape)
      .def_prop_ro("where", Where)
      .def_prop_ro("attrs", AttrsOf)
      .def_prop_ro("dtype", [](const xir::Op& op) { return NumpyName(op.data_type()); })
      .def_prop_ro("inexact",
                   [](const xir::Op& op) {
                     return FindForm(op) != nullptr && FindForm(op)->gain != nullptr;
                   })
      .def_prop_ro("operands",
                   [](const xir::Op& op) {
                     std::vector<std::string> names;
                     for (const xir::Op* operand : Operands(op)) names.push_back(operand->name());
                     return names;
                   })
      .def("values", [](const xir::Op& op) {
        Array array(op.shape(), op.data_type());
        array.data = ConstantBytes(op).view();
        return ToNumpy(std::move(array));
      });
  module.def("nodes", [](const xir::Graph& graph) {
    quantizer::Ops outputs;
    for (const Port& port : SignatureOf(graph).outputs) outputs.push_back(port.op);
    nb::typed<nb::list, xir::Op> nodes;
    for (const xir::Op* op :
         quantizer::Cone(outputs, [](const xir::Op& op) { return IsInput(op); }).ops)
      nodes.append(nb::cast(op, nb::rv_policy::reference_internal, nb::find(graph)));
    return nodes;
  });
  module.def("single_op", [](const xir::Graph& graph, const std::string& name) {
    const xir::Op& op = Named(graph, name);
    const std::vector<xir::Op*> operands = Operands(op);
    return quantizer::Excerpt({operands.begin(), operands.end()}, {&op});
  });
}

}  // namespace dpuforge::python
