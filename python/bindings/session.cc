#include "runtime/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/text.h"
#include "kernels/kernel_set.h"
#include "python/bindings/arrays.h"
#include "python/bindings/support.h"

namespace dpuforge::python {

namespace nb = nanobind;

void BindSession(nb::module_& module) {
  const auto names = [](const std::vector<DpuPort>& ports) {
    std::map<std::string, xir::Shape> shapes;
    for (const DpuPort& port : ports) shapes[port.op->output().name] = port.op->shape();
    return shapes;
  };
  nb::class_<DpuSubgraph>(module, "DpuSubgraph")
      .def_ro("name", &DpuSubgraph::name)
      .def_prop_ro("target", [](const DpuSubgraph& s) { return s.target.name(); })
      .def_prop_ro("inputs", [names](const DpuSubgraph& s) { return names(s.inputs); })
      .def_prop_ro("outputs", [names](const DpuSubgraph& s) { return names(s.outputs); });
  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* self, const nb::bytes& path, const std::string& backend, int threads,
              int frames, const nb::bytes& xclbin, const std::string& packet, double timeout) {
             new (self) Session(Path(path), {.backend = backend,
                                             .threads = threads,
                                             .frames = frames,
                                             .xclbin = Path(xclbin),
                                             .packet = packet,
                                             .timeout_seconds = timeout});
           })
      .def("__init__", [](Session* self, const xir::Graph& graph, const std::string& backend,
                          int threads) { new (self) Session(graph, {backend, threads}); })
      .def_prop_ro("backend", &Session::backend)
      .def_prop_ro("why_no_dpu", [](const Session& s) { return ValidUtf8(s.why_no_dpu()); })
      .def_prop_ro("frames", &Session::frames)
      .def_prop_ro("inputs", [](const Session& s) { return s.signature().inputs; })
      .def_prop_ro("outputs", [](const Session& s) { return s.signature().outputs; })
      .def_prop_ro(
          "input_tree",
          [](const Session& s) { return s.graph().attrs.Get<std::string>(kInputTreeAttr, ""); })
      .def_prop_ro(
          "output_tree",
          [](const Session& s) { return s.graph().attrs.Get<std::string>(kOutputTreeAttr, ""); })
      .def_prop_ro("dpu_subgraphs",
                   [](const Session& s) {
                     return std::vector(s.dpu_subgraphs().begin(), s.dpu_subgraphs().end());
                   })
      .def("run",
           [](Session& session, const std::vector<InputArray>& inputs) {
             return ToNumpy(WithoutGil([&] { return session.Run(ViewsOf(inputs)); }));
           })
      .def("run_subgraph", [](Session& session, const std::string& name,
                              const std::map<std::string, InputArray>& inputs) {
        std::map<std::string, ArrayView> views;
        for (const auto& [key, array] : inputs) views.emplace(key, ViewOf(array));
        std::map<std::string, OutputArray> outputs;
        for (auto& [key, array] : WithoutGil([&] { return session.RunSubgraph(name, views); }))
          outputs.emplace(key, ToNumpy(std::move(array)));
        return outputs;
      });
  module.def("fast_kernel_set", [] {
    const kernels::KernelSet* set = kernels::ChosenSet();
    return std::string(set != nullptr ? set->name : "plain");
  });
}

}  // namespace dpuforge::python
