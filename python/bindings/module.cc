// The private module `dpuforge._core`. Its types are in python/dpuforge/_core.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/text.h"
#include "compiler/compiler.h"
#include "frontend/aten/rules.h"
#include "frontend/import.h"
#include "op_registry/registry.h"
#include "python/bindings/arrays.h"
#include "python/bindings/interrupt.h"
#include "python/bindings/support.h"

#include "base/file.h"
#include "op_registry/signature.h"
#include "quantizer/quantize.h"
#include "xir/xmodel.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;

// Paths in a message need not be UTF-8, which nanobind's own translation requires.
void BindError(nb::module_& module) {
  static PyObject* const type = PyErr_NewExceptionWithDoc(
      "dpuforge.Error", "A fault in a model, file, argument or data. The message names the cause.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetString(type, ValidUtf8(error.what()).c_str());
    }
  });
}

void BindGraph(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("shape", &Port::shape)
      .def_ro("dtype", &Port::dtype);
  nb::class_<xir::Graph>(module, "Graph")
      .def("save", [](const xir::Graph& graph,
                      const nb::bytes& path) { xir::SaveXmodel(graph, Path(path)); })
      .def_prop_ro("notes", frontend::ImportNotes)
      .def_prop_ro("op_types", [](const xir::Graph& graph) {
        std::vector<std::string> types;
        for (const xir::Op& op : graph) types.push_back(op.type());
        return types;
      });
  module.def("write_file", [](const nb::bytes& path, const nb::bytes& content) {
    WriteFileAtomically(Path(path), {content.c_str(), content.size()});
  });
  module.def("load_model", [](const nb::bytes& path) { return LoadModel(Path(path)); });
  module.def("import_file", [](const nb::bytes& path, const std::vector<xir::Shape>& shapes) {
    return frontend::ImportFile(Path(path), {shapes});
  });
  module.def("import_pt2", [](const nb::bytes& archive, const std::string& name) {
    return frontend::ImportPt2({archive.c_str(), archive.size()}, name);
  });
  module.def("known_aten_operators", frontend::aten::KnownOperators);
}

void BindCompiler(nb::module_& module) {
  module.def("compile", [](const nb::bytes& model, const nb::bytes& target, const nb::bytes& output,
                           bool serial) {
    return WithoutGil([serial, model = Path(model), target = Path(target), output = Path(output)] {
      const dpu::Target dpu = dpu::FindTarget(target);
      xir::Graph graph = frontend::LoadOrImport(model);
      std::vector<std::string> notes;
      compiler::Result result = WithContext(model, [&] {
        return compiler::Compile(quantizer::AdoptGivenScales(std::move(graph), notes), dpu,
                                 {serial});
      });
      std::ranges::copy(notes, std::back_inserter(result.report.warnings));
      xir::SaveXmodel(result.graph, output);
      return std::pair(result.report.ToJson(), result.report.ToText());
    });
  });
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
  BindQuantizer(module);
  BindNodes(module);
  BindCompiler(module);
  BindInspector(module);
  BindXir(module);
}
