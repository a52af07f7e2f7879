#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/text.h"
#include "inspector/views.h"
#include "op_registry/model/signature.h"
#include "python/bindings/support.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;
using inspector::Inspection;
using LayerError = std::tuple<std::string, double, double, double>;

Inspection Inspect(const xir::Graph& graph, const std::optional<nb::bytes>& target,
                   std::optional<double> megahertz, const quantizer::Config& config,
                   const std::string& camera) {
  inspector::Options options = {{}, megahertz, config};
  if (target) {
    options.target = dpu::FindTarget(Path(*target));
    options.frame.costs = runtime::FindBoardCosts(Path(*target));
  }
  if (!camera.empty()) options.frame.camera = compiler::ParseCamera(camera);
  return WithoutGil([&] { return inspector::Inspect(graph, options); });
}

void AddErrors(Inspection& inspection, size_t samples, double snr_db,
               const std::vector<LayerError>& layers, const std::vector<std::string>& keep_float) {
  quantizer::Analysis analysis = {samples, snr_db, {}, keep_float};
  for (const auto& [name, snr, clipped, share] : layers)
    analysis.layers.push_back({name, "", "", snr, clipped, share});
  inspector::AddErrors(inspection, std::move(analysis));
}

}  // namespace

void BindInspector(nb::module_& module) {
  nb::class_<Inspection>(module, "Inspection")
      .def("add_errors", AddErrors)
      .def("text", [](const Inspection& self,
                      bool verbose) { return PrintableLines(ToText(self, verbose)); })
      .def("json", inspector::ToJson)
      .def("html", inspector::ToHtml)
      .def("picture", [](const Inspection& self, const std::string& format) {
        const std::string content = WithoutGil([&] { return ToPicture(self, format); });
        return nb::bytes(content.data(), content.size());
      });
  module.def("inspect", Inspect, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
             nb::arg());
  module.def("outline", inspector::Outline);
  module.def("is_quantized", IsQuantized);
  module.def("target_name",
             [](const nb::bytes& text) { return dpu::FindTarget(Path(text)).name(); });
}

}  // namespace dpuforge::python
