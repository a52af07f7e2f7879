#include "cli/dpuforge/calibration.h"

#include <glog/logging.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/common/program.h"
#include "cli/common/progress.h"
#include "cli/dpuforge/selection.h"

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

ProgressReport Shown(const std::string& activity) {
  return [activity, bar = std::shared_ptr<Progress>()](size_t done, size_t total) mutable {
    if (bar == nullptr) bar = std::make_shared<Progress>(activity, total);
    bar->Show(done);
  };
}

quantizer::QuantInfo Calibrate(quantizer::Calibrator& calibrator) {
  const Selection selection = Selection::ForCalibration(calibrator.session().signature());
  selection.ForEach("Calibrating",
                    [&](std::span<const ArrayView> inputs, int) { calibrator.Observe(inputs); });
  quantizer::QuantInfo info = calibrator.Finish(Shown("Fine-tuning"));
  for (const std::string& note : info.notes) LOG(WARNING) << "note: " << Printable(note);
  info.preprocessing = selection.preprocessing_to_record();
  return info;
}

}  // namespace

std::vector<std::string> WithDataFlags(std::vector<std::string> own) {
  std::ranges::copy(SelectionFlags(), std::back_inserter(own));
  own.insert(own.end(), {"config", "keep_float", "finetune", "input_shape", "threads"});
  return own;
}

quantizer::Config ConfigFromFlags() {
  const quantizer::Config config =
      FLAGS_config.empty() ? quantizer::Config() : quantizer::Config::Load(FLAGS_config);
  std::vector<std::string> names;
  for (const std::string_view name : Split(FLAGS_keep_float, ","))
    names.push_back(ValidUtf8(Trim(name)));
  return names.empty() ? config : config.With(nlohmann::json{{"keep_float", names}}.dump());
}

quantizer::QuantInfo CalibrateOnData(const xir::Graph& float_graph) {
  quantizer::Calibrator calibrator(float_graph, OptionsFromFlags());
  return Calibrate(calibrator);
}

quantizer::Analysis AnalyzeOnData(const xir::Graph& float_graph) {
  quantizer::Calibrator calibrator(float_graph, OptionsFromFlags());
  const quantizer::QuantInfo info = Calibrate(calibrator);
  for (const std::string& repair : info.check.repairs)
    LOG(WARNING) << "mended: " << Printable(repair);
  return calibrator.Analyze(info, Shown("Analyzing"));
}

}  // namespace dpuforge::cli
