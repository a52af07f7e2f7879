#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/common/progress.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/selection.h"
#include "quantizer/apply/quantize.h"
#include "quantizer/calibrator.h"
#include "quantizer/tune/judge.h"
#include "xir/xmodel.h"

DEFINE_string(
    quant_mode, "",
    "'calib' finds the fix positions; 'test' then measures and writes the quantized model.");
DEFINE_string(config, "", "A quantization configuration, in Vitis AI's JSON format.");
DEFINE_string(keep_float, "", "Names or types of layers that stay float, with commas between.");
DEFINE_bool(finetune, false,
            "Tune each layer's rounding on the data, which is slower and more accurate.");
DEFINE_bool(force, false, "Write the model even if an output is mostly noise as int8.");
DEFINE_string(output_dir, "quantize_result", "Where the two modes meet.");

namespace dpuforge::cli {
namespace {

using Json = nlohmann::ordered_json;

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
  for (const std::string& note : info.notes) LOG(WARNING) << "note: " << note;
  info.preprocessing = selection.preprocessing_to_record();
  return info;
}

// How close the int8 model's outputs are to the float one's, and both to the labels.
struct Comparison {
  void Add(const std::vector<Array>& exact, const std::vector<Array>& rounded, bool classifier,
           int label) {
    ++samples;
    for (size_t k = 0; k < exact.size(); ++k) {
      DispatchType(exact[k].type, [&]<class T>(T) {
        for (size_t i = 0; const double value : exact[k].values<T>()) {
          const double miss = static_cast<double>(rounded[k].values<T>()[i++]) - value;
          if (!std::isfinite(value)) continue;
          signal += value * value;
          noise += miss * miss;
        }
      });
    }
    if (!classifier) return;
    if (label >= exact[0].elements())
      throw Error("its label is {}, but the model's classes are 0 to {}", label,
                  exact[0].elements() - 1);
    const auto top = [](const Array& scores) {
      return std::ranges::max_element(scores.values<float>()) - scores.values<float>().begin();
    };
    agreed += top(exact[0]) == top(rounded[0]) ? 1 : 0;
    float_right += top(exact[0]) == label ? 1 : 0;
    int8_right += top(rounded[0]) == label ? 1 : 0;
  }

  int samples = 0;
  int agreed = 0;
  int float_right = 0;
  int int8_right = 0;
  double signal = 0;
  double noise = 0;
};

Json Measure(const xir::Graph& float_graph, const xir::Graph& quantized,
             const std::string& recorded) {
  Session exact(float_graph, {.threads = FLAGS_threads});
  Session rounded(quantized, {.threads = FLAGS_threads});
  const bool classifier = IsClassifier(exact.signature());
  const Selection selection = Selection::ForTest(exact.signature(), recorded);
  Comparison total;
  selection.ForEach("Testing", [&](std::span<const ArrayView> inputs, int label) {
    total.Add(exact.Run(inputs), rounded.Run(inputs), classifier, label);
  });
  Json result = {{"samples", total.samples},
                 {"snr_db", total.noise > 0 ? quantizer::DecibelsOf(total.noise / total.signal)
                                            : quantizer::kExactDb}};
  if (classifier) result["agreement"] = 100.0 * total.agreed / total.samples;
  if (selection.labelled()) {
    result["float_top1"] = 100.0 * total.float_right / total.samples;
    result["int8_top1"] = 100.0 * total.int8_right / total.samples;
  }
  return result;
}

void Print(Json result, const quantizer::Check& check) {
  result["check"] = Json::parse(check.ToJson());
  if (FLAGS_json) return fmt::print("{}\n", result.dump(2));
  fmt::print("{}", check.ToText());
  const auto line = [&](const char* key, fmt::format_string<double> format) {
    if (result.contains(key)) fmt::print(format, result[key].get<double>());
  };
  line("samples", "Samples: {:.0f}\n");
  line("float_top1", "Float top-1: {:.2f}%\n");
  line("int8_top1", "Int8 top-1: {:.2f}%\n");
  line("agreement", "Same class in float and int8: {:.2f}%\n");
  line("snr_db", "Signal-to-noise ratio of the outputs: {:.1f} dB\n");
  if (result.contains("output")) fmt::print("Wrote {}\n", result["output"].get<std::string>());
}

void Quantize(const Arguments& operands) {
  const std::string info_path = quantizer::QuantInfoPath(FLAGS_output_dir);
  if (FLAGS_quant_mode == "calib") {
    RequireData();
    const quantizer::CalibrationOptions options = OptionsFromFlags();
    quantizer::Calibrator calibrator(ImportModel(operands[0]), options);
    const quantizer::QuantInfo info = Calibrate(calibrator);
    quantizer::SaveQuantInfo(info, info_path);
    return Print({{"samples", info.samples}, {"output", ValidUtf8(info_path)}}, info.check);
  }
  if (FLAGS_quant_mode != "test")
    throw UsageError("--quant_mode must be calib or test, not '{}'", FLAGS_quant_mode);
  const bool has_data = HasData();
  const xir::Graph graph = ImportModel(operands[0]);
  const quantizer::QuantInfo info = quantizer::LoadQuantInfo(info_path);
  const quantizer::Config config =
      WithContext(info_path, [&] { return quantizer::Config(info.config); });
  if (((IsGiven("config") || IsGiven("keep_float")) &&
       ConfigFromFlags().ToJson() != config.ToJson()) ||
      (FLAGS_finetune && !info.finetuned))
    throw UsageError(
        "'{}' was made with other --config, --keep_float or --finetune; leave them out, or run "
        "calib mode with them",
        info_path);
  if (!has_data) quantizer::RequireDpu(config);
  const xir::Graph quantized =
      WithContext(info_path, [&] { return quantizer::Quantize(graph, info); });
  Json result = !has_data ? Json::object() : Measure(graph, quantized, info.preprocessing);
  if (!config.for_dpu()) return Print(result, info.check);
  if (!FLAGS_force && info.check.Fault()) {
    Print(result, info.check);
    quantizer::RequireSignal(info, "--force");
  }
  const std::string path = std::filesystem::path(FLAGS_output_dir) /
                           (std::filesystem::path(operands[0]).stem().string() + "_int.xmodel");
  xir::SaveXmodel(quantized, path);
  result["output"] = ValidUtf8(path);
  Print(result, info.check);
}

}  // namespace

std::vector<std::string> DataFlags() {
  std::vector<std::string> flags = SelectionFlags();
  flags.insert(flags.end(), {"config", "keep_float", "finetune", "input_shape", "threads"});
  return flags;
}

Loaded QuantizeOnData(const std::string& model_path, const std::string& output) {
  RequireData();
  const quantizer::CalibrationOptions options = OptionsFromFlags();
  quantizer::RequireDpu(options.config);
  const xir::Graph graph = ImportModel(model_path);
  quantizer::Calibrator calibrator(graph, options);
  const quantizer::QuantInfo info = Calibrate(calibrator);
  if (!FLAGS_json) fmt::print("{}", info.check.ToText());
  if (!FLAGS_force) quantizer::RequireSignal(info, output, "--force");
  return {quantizer::Quantize(graph, info), info.check};
}

quantizer::Config ConfigFromFlags() {
  const quantizer::Config config =
      FLAGS_config.empty() ? quantizer::Config() : quantizer::Config::Load(FLAGS_config);
  std::vector<std::string> names;
  for (const std::string_view name : Split(FLAGS_keep_float, ","))
    names.push_back(ValidUtf8(Trim(name)));
  return names.empty() ? config : config.With(Json{{"keep_float", names}}.dump());
}

quantizer::Analysis AnalyzeOnData(const xir::Graph& float_graph) {
  RequireData();
  quantizer::Calibrator calibrator(float_graph, OptionsFromFlags());
  const quantizer::QuantInfo info = Calibrate(calibrator);
  for (const std::string& repair : info.check.repairs) LOG(WARNING) << "mended: " << repair;
  return calibrator.Analyze(info, Shown("Analyzing"));
}

Command AnalyzeCommand() {
  std::vector<std::string> flags = DataFlags();
  flags.insert(flags.end(), {"plugin", "json"});
  return {"dpuforge analyze",
          "MODEL",
          "Shows in which layers a float model loses accuracy as int8.",
          flags,
          1,
          1,
          [](const Arguments& operands) {
            const quantizer::Analysis analysis = AnalyzeOnData(ImportModel(operands[0]));
            fmt::print("{}", FLAGS_json ? analysis.ToJson() + "\n" : analysis.ToText());
          }};
}

Command QuantizeCommand() {
  std::vector<std::string> flags = DataFlags();
  flags.insert(flags.begin(), {"quant_mode", "output_dir", "force"});
  flags.insert(flags.end(), {"plugin", "json"});
  return {"dpuforge quantize",
          "MODEL",
          "Calibrates a float model, or measures and writes its int8 form.",
          flags,
          1,
          1,
          Quantize};
}

}  // namespace dpuforge::cli
