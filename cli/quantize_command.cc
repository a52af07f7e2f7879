#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/labels.h"
#include "cli/progress.h"
#include "quantizer/calibrator.h"
#include "quantizer/quantize.h"
#include "xir/xmodel.h"

DEFINE_string(
    quant_mode, "",
    "'calib' finds the fix positions; 'test' then measures and writes the quantized model.");
DEFINE_string(data, "",
              "A folder of pictures or .npy files, or one such file. For several inputs, one each, "
              "with commas between.");
DEFINE_string(labels, "",
              "A table with the columns file and label. Only the samples that it names are used.");
DEFINE_string(split, "", "Use only the rows of --labels that have this in their column 'split'.");
DEFINE_uint32(subset_len, 0, "Use only this many samples, evenly spread; 0 means all.");
DEFINE_string(config, "", "A quantization configuration, in Vitis AI's JSON format.");
DEFINE_string(keep_float, "", "Names or types of layers that stay float, with commas between.");
DEFINE_bool(finetune, false,
            "Tune each layer's rounding on the data, which is slower and more accurate.");
DEFINE_string(output_dir, "quantize_result", "Where the two modes meet.");

namespace dpuforge::cli {
namespace {

using Json = nlohmann::ordered_json;

// The samples that the flags select. Without a table, labels are -1.
struct Selection {
  Selection(const Signature& signature, const Preprocessing& preprocessing)
      : data(Paths(signature), signature.inputs, preprocessing) {
    if (!FLAGS_split.empty() && FLAGS_labels.empty()) throw UsageError("--split needs --labels");
    if (!FLAGS_labels.empty()) samples = MatchLabels(FLAGS_labels, FLAGS_split, data);
    for (size_t i = 0; FLAGS_labels.empty() && i < data.size(); ++i) samples.push_back({i, -1});
    if (samples.size() < data.size() && FLAGS_split.empty()) {
      LOG(WARNING) << "note: left out " << data.size() - samples.size()
                   << " samples that have no label";
    }
    if (FLAGS_subset_len == 0 || FLAGS_subset_len >= samples.size()) return;
    for (size_t i = 0; i < FLAGS_subset_len; ++i)
      samples[i] = samples[i * samples.size() / FLAGS_subset_len];
    samples.resize(FLAGS_subset_len);
  }

  static std::vector<std::string> Paths(const Signature& signature) {
    if (signature.inputs.size() == 1) return {FLAGS_data};
    const std::vector<std::string_view> paths = Split(FLAGS_data, ",");
    return {paths.begin(), paths.end()};
  }

  void ForEach(const std::string& activity,
               const std::function<void(std::span<const ArrayView>, int label)>& visit) const {
    const Progress progress(activity, samples.size());
    for (size_t i = 0; i < samples.size(); ++i) {
      progress.Show(i);
      const std::vector<Array> inputs = data.Load(samples[i].sample);
      WithContext(data.name(samples[i].sample), [&] { visit(ViewsOf(inputs), samples[i].label); });
    }
  }

  Dataset data;
  std::vector<LabelledSample> samples;
};

void RequireData() {
  if (FLAGS_data.empty())
    throw UsageError("--data is missing; give a folder of pictures or .npy files");
}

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
  const Signature& signature = calibrator.session().signature();
  const Preprocessing preprocessing = ChoosePreprocessing(signature, "");
  const Selection selection(signature, preprocessing);
  const bool described = std::ranges::any_of(
      PreprocessingFlags(), [](const std::string& flag) { return IsGiven(flag.c_str()); });
  if (described && !selection.data.has_pictures()) {
    LOG(WARNING) << "note: .npy data is used as it is; the preprocessing flags are only recorded, "
                    "for pictures";
  }
  selection.ForEach("Calibrating",
                    [&](std::span<const ArrayView> inputs, int) { calibrator.Observe(inputs); });
  quantizer::QuantInfo info = calibrator.Finish(Shown("Fine-tuning"));
  for (const std::string& note : info.notes) LOG(WARNING) << "note: " << note;
  if (described || selection.data.has_pictures()) info.preprocessing = preprocessing.ToJson();
  return info;
}

// How close the int8 model's outputs are to the float one's, and both to the labels.
struct Comparison {
  void Add(const std::vector<Array>& exact, const std::vector<Array>& rounded, bool classifier,
           int label) {
    ++samples;
    for (size_t k = 0; k < exact.size(); ++k) {
      for (size_t i = 0; exact[k].type == xir::kFloat32 && i < exact[k].values<float>().size();
           ++i) {
        const double value = exact[k].values<float>()[i];
        signal += value * value;
        noise += std::pow(rounded[k].values<float>()[i] - value, 2);
      }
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
  if (!FLAGS_labels.empty() && !classifier && FLAGS_split.empty()) {
    throw UsageError("--labels needs a classifier, whose one output has a score for each class");
  }
  const Preprocessing preprocessing = ChoosePreprocessing(exact.signature(), recorded);
  if (!recorded.empty() && preprocessing.ToJson() != recorded) {
    throw UsageError(
        "the model was calibrated with the preprocessing {}; leave those flags out, or run calib "
        "mode again",
        recorded);
  }
  Comparison total;
  Selection(exact.signature(), preprocessing)
      .ForEach("Testing", [&](std::span<const ArrayView> inputs, int label) {
        total.Add(exact.Run(inputs), rounded.Run(inputs), classifier, label);
      });
  Json result = {{"samples", total.samples},
                 {"snr_db", 10 * std::log10(total.signal / total.noise)}};
  if (classifier) result["agreement"] = 100.0 * total.agreed / total.samples;
  if (classifier && !FLAGS_labels.empty()) {
    result["float_top1"] = 100.0 * total.float_right / total.samples;
    result["int8_top1"] = 100.0 * total.int8_right / total.samples;
  }
  return result;
}

void Print(const Json& result) {
  if (FLAGS_json) return fmt::print("{}\n", result.dump(2));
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
    return Print({{"samples", info.samples}, {"output", ValidUtf8(info_path)}});
  }
  if (FLAGS_quant_mode != "test")
    throw UsageError("--quant_mode must be calib or test, not '{}'", FLAGS_quant_mode);
  if (!FLAGS_labels.empty()) RequireData();
  const xir::Graph graph = ImportModel(operands[0]);
  const quantizer::QuantInfo info = quantizer::LoadQuantInfo(info_path);
  const quantizer::Config config =
      WithContext(info_path, [&] { return quantizer::Config(info.config); });
  if (((IsGiven("config") || IsGiven("keep_float")) &&
       ConfigFromFlags().ToJson() != config.ToJson()) ||
      (FLAGS_finetune && info.tuned.empty()))
    throw UsageError(
        "'{}' was made with other --config, --keep_float or --finetune; leave them out, or run "
        "calib mode with them",
        info_path);
  if (FLAGS_data.empty()) quantizer::RequireDpu(config);
  const xir::Graph quantized =
      WithContext(info_path, [&] { return quantizer::Quantize(graph, info); });
  Json result = FLAGS_data.empty() ? Json::object() : Measure(graph, quantized, info.preprocessing);
  if (!config.for_dpu()) return Print(result);
  const std::string path = std::filesystem::path(FLAGS_output_dir) /
                           (std::filesystem::path(operands[0]).stem().string() + "_int.xmodel");
  xir::SaveXmodel(quantized, path);
  result["output"] = ValidUtf8(path);
  Print(result);
}

}  // namespace

std::vector<std::string> DataFlags() {
  std::vector<std::string> flags = PreprocessingFlags();
  flags.insert(flags.begin(), {"data", "labels", "split", "subset_len"});
  flags.insert(flags.end(), {"config", "keep_float", "finetune", "input_shape", "threads"});
  return flags;
}

xir::Graph QuantizeOnData(const std::string& model_path) {
  RequireData();
  const quantizer::CalibrationOptions options = OptionsFromFlags();
  quantizer::RequireDpu(options.config);
  const xir::Graph graph = ImportModel(model_path);
  quantizer::Calibrator calibrator(graph, options);
  return quantizer::Quantize(graph, Calibrate(calibrator));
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
  return quantizer::Analyze(calibrator.model(), info,
                            calibrator.samples(quantizer::kAnalyzedSamples), FLAGS_threads,
                            Shown("Analyzing"));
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
  flags.insert(flags.begin(), {"quant_mode", "output_dir"});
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
