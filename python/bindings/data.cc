// Data in files: calibrating on it, and measuring against its labels.
#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/support.h"
#include "quantizer/calibrator.h"
#include "steps/evaluation.h"

namespace dpuforge::python {
namespace {

namespace nb = nanobind;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;
using Texts = std::pair<std::string, std::string>;

// As JSON and as text.
Texts Described(const std::vector<steps::Score>& scores) {
  return scores.empty() ? Texts() : Texts(ToJson(scores), ToText(scores));
}

// Returns the preprocessing to record, if there are pictures.
std::string Observe(quantizer::Calibrator& calibrator, const xir::Graph& model,
                    const data::Choice& choice, const ProgressReport& progress) {
  data::Selection selection(choice, data::Selection::Purpose::kCalibration, model,
                            vision::Preprocessing::Of(model).value_or(vision::Preprocessing()));
  std::string preprocessing = selection.files().has_pictures() ? selection.FixDepth().ToJson() : "";
  selection.ForEach(progress, data::Dataset::Form::kAsGiven, [&](const auto& sample, const auto&) {
    calibrator.Observe(ViewsOf(sample.inputs));
  });
  return preprocessing;
}

}  // namespace

void BindData(nb::module_& module) {
  nb::class_<data::Choice>(module, "Choice")
      .def("__init__", [](data::Choice* self, const nb::bytes& data, const nb::bytes& labels,
                          const std::string& split, size_t subset_len) {
        new (self) data::Choice{Path(data), Path(labels), split, subset_len};
      });
  nb::class_<steps::Score>(module, "Score");  // NOLINT(bugprone-unused-raii)
  module.attr("evaluation_confidence") = steps::kEvaluationConfidence;
  module.def("adopt_class_names", data::AdoptClassNames);
  module.def("observe_files", Observe, Unlocked());
  module.def("share_descriptions", [](std::vector<xir::Graph> models) {
    steps::ShareDescriptions(models);
    return models;
  });
  module.def("evaluate", steps::Evaluate, Unlocked());
  module.def("compare_if_labelled", steps::CompareIfLabelled, Unlocked());
  module.def("describe_scores", Described);
}

}  // namespace dpuforge::python
