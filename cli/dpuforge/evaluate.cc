#include "cli/common/model_flags.h"
#include "cli/common/progress.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/data_flags.h"
#include "steps/evaluation.h"
#include "steps/steps.h"

namespace dpuforge::cli {
namespace {

void Evaluate(const Arguments& operands) {
  const PredictOptions options =
      PredictOptionsFromFlags({.confidence = steps::kEvaluationConfidence});
  std::vector<xir::Graph> models;
  for (const std::string& path : operands)
    models.push_back(ImportModel(path, steps::LoadAtAnyStage));
  RequireData();
  steps::ShareDescriptions(models);
  std::vector<steps::Score> scores;
  for (xir::Graph& model : models) {
    const std::string& path = operands[scores.size()];
    if (IsPreprocessingGiven())
      model.attrs.Set(kPreprocessingAttr, ChoosePreprocessing(model).ToJson());
    const std::string backend = IsCompiled(model) ? FLAGS_backend : "host";
    Session session(std::move(model), {.backend = backend, .threads = FLAGS_threads}, path);
    scores.push_back(
        steps::Evaluate(session, path, ChoiceFromFlags(), options, Shown("Evaluating")));
  }
  fmt::print("{}", FLAGS_json ? ToJson(scores) + "\n" : ToText(scores));
}

}  // namespace

Command EvaluateCommand() {
  std::vector<std::string> flags = WithImportFlags(SelectionFlags());
  flags.insert(flags.end(),
               {"confidence", "iou", "max_detections", "backend", "threads", "plugin", "json"});
  return {"dpuforge evaluate",
          "MODEL [OTHER]",
          "Measures the accuracy of a float, quantized or compiled model, or of two side by side.",
          flags,
          1,
          2,
          Evaluate};
}

}  // namespace dpuforge::cli
