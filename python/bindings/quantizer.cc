#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/arrays.h"
#include "python/bindings/support.h"
#include "quantizer/analysis.h"
#include "quantizer/apply/quantize.h"
#include "quantizer/calibrator.h"
#include "quantizer/positions/solver.h"
#include "quantizer/without_data.h"
#include "steps/steps.h"
#include "vision/preprocessing.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;
using namespace quantizer;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

constexpr std::string_view kForce = "force=True";

// What training needs of the quantizer.
struct Training {
  Training(const xir::Graph& graph, const QuantInfo& info)
      : model(graph, info), quantized(model, info) {
    RequireDpu(model.config);
  }
  Model model;
  Quantized quantized;
};

void BindSettings(nb::module_& module) {
  nb::class_<Config>(module, "Config")
      .def(nb::init<const std::string&>())
      .def_static("load", [](const nb::bytes& path) { return Config::Load(Path(path)); })
      .def("extended", &Config::With)
      .def("require_dpu", RequireDpu)
      .def_prop_ro("json", &Config::ToJson);
  nb::class_<Structure>(module, "Structure").def(nb::init<>());
  nb::class_<QuantInfo>(module, "QuantInfo")
      .def_static(
          "load",
          [](const nb::bytes& folder) { return LoadQuantInfo(QuantInfoPath(Path(folder))); })
      .def("save",
           [](const QuantInfo& info, const nb::bytes& folder) {
             SaveQuantInfo(info, QuantInfoPath(Path(folder)));
           })
      .def("copy", [](const QuantInfo& info) { return info; })
      .def("set_tuned",
           [](QuantInfo& info, const std::string& key, const InputArray& values) {
             const auto* first = static_cast<const float*>(values.data());
             if (ViewOf(values).type != xir::kFloat32)
               throw InternalError("'{}' is not float32", key);
             info.tuned[key].assign(first, first + values.size());
             info.finetuned = true;
             info.check = {};
           })
      .def_rw("activations", &QuantInfo::activations)
      .def_rw("parameters", &QuantInfo::parameters)
      .def_ro("structure", &QuantInfo::structure)
      .def_ro("notes", &QuantInfo::notes)
      .def_prop_ro("config", [](const QuantInfo& info) { return Config(info.config); })
      .def_rw("preprocessing", &QuantInfo::preprocessing)
      .def_ro("is_tuned", &QuantInfo::finetuned)
      .def_prop_ro(
          "check",
          [](const QuantInfo& info) { return std::pair(info.check.ToJson(), info.check.ToText()); })
      .def("require_signal", [](const QuantInfo& info) { steps::RequireSignal(info, kForce); });
  module.def("preprocessing_to_record", [](const std::string& settings) {
    return vision::Preprocessing().With(settings).ToJson();
  });
  module.def("recorded_preprocessing", [](const QuantInfo& info) {
    return vision::Preprocessing::FromJson(info.preprocessing).ToJson();
  });
}

void BindTraining(nb::module_& module) {
  nb::class_<Training>(module, "Training")
      .def(nb::init<const xir::Graph&, const QuantInfo&>())
      .def_prop_ro(
          "graph",
          [](const Training& training) -> const xir::Graph& { return training.quantized.graph; })
      .def_prop_ro("roundings",
                   [](const Training& training) {
                     std::map<std::string, std::string> keys;
                     for (const auto& [key, op] : training.quantized.roundings)
                       keys[op->name()] = key;
                     return keys;
                   })
      .def_prop_ro("levels",
                   [](const Training& training) {
                     std::map<std::string, std::pair<double, double>> levels;
                     for (const Int8Layer& layer : training.model.plan.layers) {
                       for (size_t i = 0; i < layer.parameters.size(); ++i)
                         levels[layer.parameters[i].key] =
                             training.model.SchemeOf(layer, i).levels();
                     }
                     return levels;
                   })
      .def("solve",
           [](const Training& training, const Positions& activations, const Positions& parameters) {
             QuantInfo info = {parameters, activations};
             SolvePositions(training.model.plan, info);
             return std::pair(info.activations, info.parameters);
           });
}

}  // namespace

void BindQuantizer(nb::module_& module) {
  BindSettings(module);
  BindTraining(module);
  nb::class_<Calibrator>(module, "Calibrator")
      .def(
          "__init__",
          [](Calibrator* self, const xir::Graph& graph, const Config& config, int threads,
             bool finetune, const std::optional<Structure>& fixed_structure) {
            new (self) Calibrator(graph, {config, threads, finetune, fixed_structure});
          },
          nb::arg("graph"), nb::arg("config"), nb::arg("threads"), nb::arg("finetune"),
          nb::arg("fixed_structure").none())
      .def_prop_ro("session", &Calibrator::session)
      .def("observe",
           [](Calibrator& calibrator, const std::vector<InputArray>& inputs) {
             return ToNumpy(WithoutGil([&] { return calibrator.Observe(ViewsOf(inputs)); }));
           })
      .def("serialize",
           [](Calibrator& calibrator) {
             const std::string bytes = WithoutGil([&] { return calibrator.Serialize(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("merge",
           [](Calibrator& calibrator, const nb::bytes& bytes) {
             const std::string_view serialized(bytes.c_str(), bytes.size());
             const nb::gil_scoped_release unlocked;
             calibrator.Merge(serialized);
           })
      .def("finish", &Calibrator::Finish, Unlocked())
      .def(
          "analyze",
          [](Calibrator& calibrator, const QuantInfo& info, const ProgressReport& progress) {
            const Analysis analysis = calibrator.Analyze(info, progress);
            return std::pair(analysis.ToJson(), analysis.ToText());
          },
          Unlocked());
  module.def("quantize", Quantize, Unlocked());
  module.def("quantize_checked", [](const xir::Graph& graph, const QuantInfo& info, bool force,
                                    const nb::bytes& output) {
    return WithoutGil(
        [&, path = Path(output)] { return steps::Quantize(graph, info, force, kForce, path); });
  });
  module.def("adopt_given_scales", [](const xir::Graph& graph, const Config& config) {
    std::vector<std::string> notes;
    xir::Graph quantized = WithoutGil([&] { return AdoptGivenScales(graph, config, notes); });
    return std::pair(std::move(quantized), notes);
  });
}

}  // namespace dpuforge::python
