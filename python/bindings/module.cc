// The private module `dpuforge._core`. The build writes its types to _core.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "python/bindings/interrupt.h"
#include "python/bindings/support.h"
#include "xir/xmodel.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;

std::string PrintableText(const nb::str& text) {
  return PrintableLines(Path(nb::bytes(text.attr("encode")("utf-8", "backslashreplace"))));
}

// A message quotes names from files. Python's own code raises the type too, hence `__str__`.
void BindError(nb::module_& module) {
  const std::string name = nb::cast<std::string>(module.attr("__name__")) + ".Error";
  static PyObject* const type = PyErr_NewExceptionWithDoc(
      name.c_str(), "A fault in a model, file, argument or data. The message names the cause.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(type);
  nb::handle(type).attr("__str__") = nb::cpp_function(
      [](nb::handle self) {
        return PrintableText(nb::str(nb::handle(PyExc_RuntimeError).attr("__str__")(self)));
      },
      nb::is_method());
  module.def("printable", PrintableText);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetString(type, PrintableLines(error.what()).c_str());
    } catch (const InternalError& error) {
      PyErr_SetString(PyExc_RuntimeError, PrintableLines(error.what()).c_str());
    } catch (const std::system_error& error) {
      PyErr_SetString(PyExc_RuntimeError, PrintableLines(error.what()).c_str());
    }
  });
}

void BindGraph(nb::module_& module) {
  using Grid = std::optional<std::pair<float, int>>;
  using PortState = std::tuple<std::string, xir::Shape, xir::Ints, std::string, xir::Ints, Grid>;
  static constexpr auto kGridOf = [](const Port& port) {
    return port.levels ? Grid({port.levels->step, port.levels->zero}) : Grid();
  };
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("shape", &Port::shape)
      .def_ro("dtype", &Port::dtype)
      .def_ro("counted_axes", &Port::counted_axes)
      .def_prop_ro("quantization", kGridOf)
      .def("__getstate__",
           [](const Port& port) {
             return PortState(port.name, port.shape, port.order, port.dtype, port.counted_axes,
                              kGridOf(port));
           })
      .def("__setstate__", [](Port* self, const PortState& state) {
        const auto& [name, shape, order, dtype, counted_axes, grid] = state;
        new (self) Port{nullptr, name, shape, order, dtype, counted_axes};
        if (grid) self->levels = {grid->first, grid->second};
      });
  nb::class_<xir::Graph>(module, "Graph")
      .def("__getstate__",
           [](const xir::Graph& graph) {
             const std::string bytes = xir::SerializeXmodel(graph);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("__setstate__",
           [](xir::Graph* self, const nb::bytes& bytes) {
             xir::Graph graph = xir::ParseXmodel({bytes.c_str(), bytes.size()});
             Verify(graph);
             new (self) xir::Graph(std::move(graph));
           })
      .def("save", [](const xir::Graph& graph,
                      const nb::bytes& path) { xir::SaveXmodel(graph, Path(path)); })
      .def_prop_ro("is_compiled", IsCompiled)
      .def_prop_ro("op_types", [](const xir::Graph& graph) {
        std::vector<std::string> types;
        for (const xir::Op& op : graph) types.push_back(op.type());
        return types;
      });
  module.def("write_file", [](const nb::bytes& path, const nb::bytes& content) {
    WriteFileAtomically(Path(path), {content.c_str(), content.size()});
  });
  module.def("require_other_file", [](const nb::bytes& output, const nb::bytes& model) {
    RequireOtherFile(Path(output), Path(model));
  });
  module.def("load_model", [](const nb::bytes& path) { return LoadModel(Path(path)); });
}

}  // namespace
}  // namespace dpuforge::python

NB_MODULE(_core, module) {
  using namespace dpuforge::python;
  module.attr("version") = DPUFORGE_VERSION;
  BindError(module);
  BindInterrupts();
  BindGraph(module);
  BindSession(module);
  BindCustomOps(module);
  BindVision(module);
  BindXir(module);
#ifdef DPUFORGE_RUNTIME_ONLY
  module.attr("runtime_only") = true;
#else
  module.attr("runtime_only") = false;
  BindQuantizer(module);
  BindNodes(module);
  BindSteps(module);
  BindData(module);
  BindInspector(module);
#endif
}
