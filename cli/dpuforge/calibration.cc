#include "cli/dpuforge/calibration.h"

#include <glog/logging.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/common/model_flags.h"
#include "cli/common/progress.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/data_flags.h"
#include "op_registry/model/formats.h"

DEFINE_string(config, "", "A quantization configuration, in Vitis AI's JSON format.");
DEFINE_string(keep_float, "", "Names or types of layers that stay float, with commas between.");
DEFINE_bool(finetune, false,
            "Tune each layer's rounding on the data, which is slower and more accurate.");
DEFINE_bool(force, false, "Write the model even if an output is mostly noise as int8.");

namespace dpuforge::cli {
namespace {

quantizer::CalibrationOptions OptionsFromFlags() {
  return {ConfigFromFlags(), FLAGS_threads, FLAGS_finetune};
}

quantizer::QuantInfo Calibrate(const xir::Graph& model, quantizer::Calibrator& calibrator) {
  using data::Selection;
  Selection selection(ChoiceFromFlags(), Selection::Purpose::kCalibration, model,
                      ChoosePreprocessing(model));
  const bool has_pictures = selection.files().has_pictures();
  if (IsPreprocessingGiven() && !has_pictures) {
    LOG(WARNING) << "note: .npy data is used as it is; the preprocessing flags are only recorded, "
                    "for pictures";
  }
  const std::string preprocessing =
      IsPreprocessingGiven() || has_pictures ? selection.FixDepth().ToJson() : "";
  selection.ForEach(
      Shown("Calibrating"), data::Dataset::Form::kAsGiven,
      [&](const auto& sample, const auto&) { calibrator.Observe(ViewsOf(sample.inputs)); });
  quantizer::QuantInfo info = calibrator.Finish(Shown("Fine-tuning"));
  for (const std::string& note : info.notes) LOG(WARNING) << "note: " << Printable(note);
  info.preprocessing = preprocessing;
  return info;
}

}  // namespace

std::vector<std::string> WithDataFlags(std::vector<std::string> own) {
  std::ranges::copy(SelectionFlags(), std::back_inserter(own));
  own.insert(own.end(), {"config", "keep_float", "finetune", "threads"});
  return WithImportFlags(own);
}

quantizer::Config ConfigFromFlags() {
  const quantizer::Config config =
      FLAGS_config.empty() ? quantizer::Config() : quantizer::Config::Load(FLAGS_config);
  std::vector<std::string> names;
  for (const std::string_view name : Split(FLAGS_keep_float, ","))
    names.push_back(ValidUtf8(Trim(name)));
  return names.empty() ? config : config.With(nlohmann::json{{"keep_float", names}}.dump());
}

xir::Graph ImportForData(const std::string& path) {
  if (!IsCheckpoint(path)) RequireData();
  xir::Graph graph = ImportModel(path);
  RequireData();
  return graph;
}

quantizer::QuantInfo CalibrateOnData(const xir::Graph& float_graph) {
  quantizer::Calibrator calibrator(float_graph, OptionsFromFlags());
  return Calibrate(float_graph, calibrator);
}

quantizer::Analysis AnalyzeOnData(const xir::Graph& float_graph) {
  quantizer::Calibrator calibrator(float_graph, OptionsFromFlags());
  const quantizer::QuantInfo info = Calibrate(float_graph, calibrator);
  for (const std::string& repair : info.check.repairs)
    LOG(WARNING) << "mended: " << Printable(repair);
  return calibrator.Analyze(info, Shown("Analyzing"));
}

}  // namespace dpuforge::cli
