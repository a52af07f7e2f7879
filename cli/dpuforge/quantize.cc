#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/common/model_flags.h"
#include "cli/common/progress.h"
#include "cli/dpuforge/calibration.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/data_flags.h"
#include "quantizer/apply/quantize.h"
#include "quantizer/tune/judge.h"
#include "steps/steps.h"
#include "xir/xmodel.h"

DEFINE_string(
    quant_mode, "",
    "Do only one of the two runs: 'calib' finds the fix positions, and 'test' then measures "
    "and writes the quantized model.");
DEFINE_string(output_dir, "quantize_result",
              "The folder for the calibration and the quantized model.");

namespace dpuforge::cli {
namespace {

using Json = nlohmann::ordered_json;

// How close the int8 model's outputs are to the float one's, and both to the labels.
struct Comparison {
  void Add(const std::vector<Array>& exact, const std::vector<Array>& rounded, bool classifier,
           int label) {
    ++samples;
    for (size_t k = 0; k < exact.size(); ++k) {
      if (counted[k]) continue;  // Its rows have no fixed places.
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

  std::vector<bool> counted;  // For each output.
  int samples = 0;
  int agreed = 0;
  int float_right = 0;
  int int8_right = 0;
  double signal = 0;
  double noise = 0;
};

Json Measure(const xir::Graph& float_graph, const xir::Graph& quantized) {
  const std::optional<vision::Preprocessing> recorded = vision::Preprocessing::Of(quantized);
  const vision::Preprocessing preprocessing = ChoosePreprocessing(quantized);
  if (recorded && preprocessing != *recorded) {
    throw UsageError(
        "the model was calibrated with the preprocessing {}; leave those flags out, or run calib "
        "mode again",
        recorded->ToJson());
  }
  const data::Selection selection(ChoiceFromFlags(), data::Selection::Purpose::kTest, float_graph,
                                  preprocessing);
  if (!recorded && selection.files().has_pictures()) RequirePreprocessing();
  Session exact(float_graph, {.threads = FLAGS_threads});
  Session rounded(quantized, {.threads = FLAGS_threads});
  const bool classifier = vision::TaskOf(float_graph).kind == "classify";
  Comparison total;
  for (const Port& port : exact.signature().outputs) total.counted.push_back(port.sizes != nullptr);
  selection.ForEach(Shown("Testing"), data::Dataset::Form::kAsGiven,
                    [&](const auto& sample, const auto& entry) {
                      const std::vector<ArrayView> inputs = ViewsOf(sample.inputs);
                      total.Add(exact.Run(inputs), rounded.Run(inputs), classifier, entry.label);
                    });
  Json result = {{"samples", total.samples}};
  if (std::ranges::count(total.counted, false) > 0)
    result["snr_db"] =
        total.noise > 0 ? quantizer::DecibelsOf(total.noise / total.signal) : quantizer::kExactDb;
  if (classifier) result["agreement"] = 100.0 * total.agreed / total.samples;
  if (classifier && selection.labelled()) {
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
  if (result.contains("output"))
    fmt::print("Wrote {}\n", Printable(result["output"].get<std::string>()));
}

// Throws UsageError if flags ask for another calibration than the one that was loaded.
void RequireSameSettings(const quantizer::QuantInfo& info, const quantizer::Config& config,
                         const std::string& info_path) {
  if (((IsGiven("config") || IsGiven("keep_float")) &&
       ConfigFromFlags().ToJson() != config.ToJson()) ||
      (FLAGS_finetune && !info.finetuned))
    throw UsageError(
        "'{}' was made with other --config, --keep_float or --finetune; leave them out, or run "
        "calib mode with them",
        info_path);
}

void Test(const xir::Graph& graph, const std::string& info_path, const std::string& output) {
  const quantizer::QuantInfo info = quantizer::LoadQuantInfo(info_path);
  const quantizer::Config config =
      WithContext(info_path, [&] { return quantizer::Config(info.config); });
  RequireSameSettings(info, config, info_path);
  if (!HasData()) quantizer::RequireDpu(config);
  const xir::Graph quantized =
      WithContext(info_path, [&] { return quantizer::Quantize(graph, info); });
  Json result = HasData() ? Measure(graph, quantized) : Json::object();
  if (!config.for_dpu()) return Print(result, info.check);
  if (!FLAGS_force && info.check.Fault()) {
    Print(result, info.check);
    steps::RequireSignal(info, "--force");
  }
  xir::SaveXmodel(quantized, output);
  result["output"] = ValidUtf8(output);
  Print(result, info.check);
}

void Quantize(const Arguments& operands) {
  const std::string& mode = FLAGS_quant_mode;
  if (!mode.empty() && mode != "calib" && mode != "test")
    throw UsageError("--quant_mode must be calib or test, not '{}'", mode);
  const std::string info_path = quantizer::QuantInfoPath(FLAGS_output_dir);
  const xir::Graph graph = mode == "test" ? ImportModel(operands[0]) : ImportForData(operands[0]);
  if (mode != "test") {
    const quantizer::QuantInfo info = CalibrateOnData(graph);
    quantizer::SaveQuantInfo(info, info_path);
    if (mode == "calib")
      return Print({{"samples", info.samples}, {"output", ValidUtf8(info_path)}}, info.check);
    if (!FLAGS_json) fmt::print("Wrote {}\n", Printable(info_path));
  }
  const std::string stem = std::filesystem::path(operands[0]).stem();
  Test(graph, info_path, std::filesystem::path(FLAGS_output_dir) / (stem + "_int.xmodel"));
}

}  // namespace

Command QuantizeCommand() {
  return {"dpuforge quantize",
          "MODEL",
          "Calibrates a float model, then measures and writes its int8 form.",
          WithDataFlags({"quant_mode", "output_dir", "force", "plugin", "json"}),
          1,
          1,
          Quantize};
}

}  // namespace dpuforge::cli
