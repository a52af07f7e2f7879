// Importing and compiling.
#include "steps/steps.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/text.h"
#include "frontend/aten/rules.h"
#include "frontend/python_export.h"
#include "op_registry/model/formats.h"
#include "python/bindings/support.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;

void BindImport(nb::module_& module) {
  const nb::object interpreter = nb::module_::import_("sys").attr("executable");
  if (!interpreter.is_none())
    frontend::UsePython(Path(nb::bytes(nb::module_::import_("os").attr("fsencode")(interpreter))));
  nb::borrow<nb::class_<xir::Graph>>(module.attr("Graph"))
      .def_prop_ro("notes", [](const xir::Graph& graph) {
        std::vector<std::string> notes = frontend::ImportNotes(graph);
        for (std::string& note : notes) note = Printable(note);
        return notes;
      });
  module.def("import_file", [](const nb::bytes& path, const std::vector<xir::Shape>& shapes,
                               const xir::Strings& outputs) {
    return frontend::ImportFile(Path(path), {shapes, outputs});
  });
  module.def("import_pt2",
             [](const nb::bytes& archive, const std::string& name, const xir::Strings& outputs) {
               return frontend::ImportPt2({archive.c_str(), archive.size()}, name, {{}, outputs});
             });
  module.def("is_checkpoint", [](const nb::bytes& path) { return IsCheckpoint(Path(path)); });
  module.def("known_aten_operators", frontend::aten::KnownOperators);
}

// A report as JSON and as text.
std::pair<std::string, std::string> Texts(const compiler::Report& report) {
  return {report.ToJson(), PrintableLines(report.ToText())};
}

}  // namespace

void BindSteps(nb::module_& module) {
  BindImport(module);
  using steps::Compilation;
  module.attr("usual_target") = std::string(steps::kUsualTarget);
  module.def("load_at_any_stage", [](const nb::bytes& path, const std::vector<xir::Shape>& shapes,
                                     const xir::Strings& outputs) {
    return steps::LoadAtAnyStage(Path(path), {shapes, outputs});
  });
  nb::class_<Compilation>(module, "Compilation")
      .def("__init__",
           [](Compilation* self, const nb::bytes& target, const std::string& schedule) {
             new (self) Compilation(Path(target), schedule);
           })
      .def("write",
           [](const Compilation& self, const nb::bytes& model, const nb::bytes& output) {
             return Texts(WithoutGil([&, model = Path(model), output = Path(output)] {
               return self.Write(model, output);
             }));
           })
      .def("write", [](const Compilation& self, const xir::Graph& graph, const nb::bytes& output) {
        return Texts(WithoutGil(
            [&, output = Path(output)] { return self.Write(graph, graph.name, output); }));
      });
}

}  // namespace dpuforge::python
