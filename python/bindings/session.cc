#include "runtime/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/text.h"
#include "op_registry/model/levels.h"
#include "python/bindings/arrays.h"
#include "python/bindings/support.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;
using Shapes = std::map<std::string, xir::Shape>;

// A copy of what a DpuSubgraph points to, since Python may keep it longer than the session.
struct SubgraphSummary {
  std::string name;
  std::string target;
  Shapes inputs;
  Shapes outputs;
};

Shapes ShapesOf(const std::vector<DpuPort>& ports) {
  Shapes shapes;
  for (const DpuPort& port : ports) shapes[port.op->output().name] = port.op->shape();
  return shapes;
}

std::vector<SubgraphSummary> Summaries(const Session& session) {
  std::vector<SubgraphSummary> summaries;
  for (const DpuSubgraph& s : session.dpu_subgraphs())
    summaries.push_back({s.name, s.target.name(), ShapesOf(s.inputs), ShapesOf(s.outputs)});
  return summaries;
}

// A pickle holds the model and the options as they were given, so "auto" chooses again.
using State = std::tuple<xir::Graph, std::string, int, int, nb::bytes, std::string, double>;

State StateOf(const Session& session) {
  const SessionOptions& given = session.options();
  return {session.source(),
          given.backend,
          given.threads,
          given.frames,
          nb::bytes(given.xclbin.data(), given.xclbin.size()),
          given.packet,
          given.timeout_seconds};
}

void SayOnceThatTheCpuComputes(const Session& session) {
  static bool said = false;
  if (session.why_no_dpu().empty() || std::exchange(said, true)) return;
  const std::string message = Printable(
      "no DPU was found, so the CPU computes the DPU's part of the model, with the same results; "
      "choose the backend 'host' to say that this is meant. Cause: " +
      session.why_no_dpu());
  if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 2) != 0) throw nb::python_error();
}

template <class Model>
void Open(Session* self, const Model& model, const std::string& backend, int threads, int frames,
          const nb::bytes& xclbin, const std::string& packet, double timeout) {
  new (self) Session(model, {.backend = backend,
                             .threads = threads,
                             .frames = frames,
                             .xclbin = Path(xclbin),
                             .packet = packet,
                             .timeout_seconds = timeout,
                             .keep_source = true});
  try {
    SayOnceThatTheCpuComputes(*self);
  } catch (...) {  // Warnings may be errors, and nanobind destroys only what was made in full.
    self->~Session();
    throw;
  }
}

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<SubgraphSummary>(module, "DpuSubgraph")
      .def_ro("name", &SubgraphSummary::name)
      .def_ro("target", &SubgraphSummary::target)
      .def_ro("inputs", &SubgraphSummary::inputs)
      .def_ro("outputs", &SubgraphSummary::outputs);
  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* self, const nb::bytes& path, const std::string& backend, int threads,
              int frames, const nb::bytes& xclbin, const std::string& packet, double timeout) {
             Open(self, Path(path), backend, threads, frames, xclbin, packet, timeout);
           })
      .def("__init__",
           [](Session* self, const xir::Graph& graph, const std::string& backend, int threads) {
             const SessionOptions usual;
             Open(self, graph, backend, threads, usual.frames, nb::bytes(""), usual.packet,
                  usual.timeout_seconds);
           })
      .def("__getstate__", StateOf)
      .def("__setstate__",
           [](Session* self, const State& state) {
             std::apply([&](const auto&... parts) { Open(self, parts...); }, state);
           })
      .def_prop_ro("backend", &Session::backend)
      .def_prop_ro("why_no_dpu", [](const Session& s) { return Printable(s.why_no_dpu()); })
      .def_prop_ro("frames", &Session::frames)
      .def_prop_ro("inputs", [](const Session& s) { return s.signature().inputs; })
      .def_prop_ro("outputs", [](const Session& s) { return s.signature().outputs; })
      .def_prop_ro(
          "input_tree",
          [](const Session& s) { return s.graph().attrs.Get<std::string>(kInputTreeAttr, ""); })
      .def_prop_ro(
          "output_tree",
          [](const Session& s) { return s.graph().attrs.Get<std::string>(kOutputTreeAttr, ""); })
      .def_prop_ro("dpu_subgraphs", Summaries)
      .def("run",
           [](Session& session, const std::vector<InputArray>& inputs) {
             return ToNumpy(WithoutGil([&] {
               std::vector<Array> outputs = session.Run(ViewsOf(inputs));
               RoundToLevels(session.signature().outputs, outputs);
               return outputs;
             }));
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
