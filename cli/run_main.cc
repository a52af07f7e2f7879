#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/text.h"
#include "cli/dataset.h"
#include "cli/program.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "runtime/session.h"

DEFINE_string(backend, "host",
              "What runs the DPU subgraphs: 'host' computes their operators, 'sim' executes their "
              "machine code.");
DEFINE_uint32(top, 5, "How many of a classifier's best classes to print.");
DEFINE_string(class_names, "", "A text file with one class name on each line, from class 0 on.");
DEFINE_string(
    output_dir, "",
    "Write each output there, as <output name>.npy, with the samples along the first axis.");

namespace dpuforge::cli {
namespace {

using Json = nlohmann::ordered_json;

std::vector<std::string> ReadClassNames(const Signature& signature) {
  if (FLAGS_class_names.empty()) return {};
  const std::string text = ReadText(FLAGS_class_names);
  std::vector<std::string> names;
  for (const std::string_view line : Split(text, "\n")) {
    if (!Trim(line).empty()) names.emplace_back(Trim(line));
  }
  const int64_t classes =
      IsClassifier(signature) ? signature.outputs[0].op->output().elements() : 0;
  if (std::ssize(names) != classes)
    throw Error("'{}' has {} names, but the model has {} classes", FLAGS_class_names, names.size(),
                classes);
  return names;
}

Json BestClasses(std::span<const float> scores, const std::vector<std::string>& names) {
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); }))
    throw Error("the model's output holds NaN; check the input data");
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t i) { return scores[i]; });
  order.resize(std::min<size_t>(order.size(), FLAGS_top));
  Json best = Json::array();
  for (const size_t i : order) {
    best.push_back({{"class", i}, {"score", scores[i]}});
    if (!names.empty()) best.back()["name"] = names[i];
  }
  return best;
}

Json Summarize(const Port& port, const Array& array) {
  return DispatchType(array.type, [&]<class T>(T) {
    const auto [low, high] = std::ranges::minmax(array.values<T>());
    return Json{
        {"name", port.name}, {"shape", array.shape}, {"min", 1.0 * low}, {"max", 1.0 * high}};
  });
}

void PrintSample(const Json& sample) {
  fmt::print("{}\n", sample["input"].get<std::string>());
  for (const Json& best : sample.value("top", Json::array())) {
    fmt::print("  {:>5}  {:>10.4f}  {}\n", best["class"].get<int>(), best["score"].get<double>(),
               best.value("name", ""));
  }
  for (const Json& output : sample.contains("top") ? Json::array() : sample["outputs"]) {
    fmt::print("  {} {}: from {:g} to {:g}\n", output["name"].get<std::string>(),
               ListText(output["shape"].get<xir::Shape>()), output["min"].get<double>(),
               output["max"].get<double>());
  }
}

// A name comes from the model, so it must not choose the folder.
std::vector<std::string> WriteOutputs(std::span<const Port> ports,
                                      const std::vector<Array>& arrays) {
  std::vector<std::string> paths;
  for (size_t i = 0; i < ports.size(); ++i) {
    std::string name = ports[i].name.substr(0, 200);
    std::ranges::replace_if(
        name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
    const auto path = [&] {
      return (std::filesystem::path(FLAGS_output_dir) / (name + ".npy")).string();
    };
    while (std::ranges::count(paths, path()) > 0) name += '_';
    WriteNpy(paths.emplace_back(path()), arrays[i]);
  }
  return paths;
}

void RunModel(const Arguments& operands) {
  Session session(operands[0], {.backend = FLAGS_backend, .threads = FLAGS_threads});
  WithContext(operands[0], [&] { session.CheckRunnable(); });
  const Signature& signature = session.signature();
  const auto recorded = session.graph().attrs.Get<std::string>(kPreprocessingAttr, "");
  const Dataset data({operands.begin() + 1, operands.end()}, signature.inputs,
                     ChoosePreprocessing(signature, recorded));
  if (data.has_pictures() && recorded.empty() && !IsGiven("mean") && !IsGiven("divisor")) {
    LOG(WARNING) << "note: the model records no preprocessing, so pictures are RGB from 0 to 1; "
                    "see --mean, --std and --divisor";
  }
  const std::vector<std::string> class_names = ReadClassNames(signature);
  std::vector<Array> gathered;
  for (size_t k = 0; !FLAGS_output_dir.empty() && k < signature.outputs.size(); ++k) {
    gathered.push_back(runtime::MakeOutput(signature.outputs[k], static_cast<int>(data.size())));
  }

  Json result = {{"backend", FLAGS_backend},
                 {"dpu_subgraphs", session.dpu_subgraphs().size()},
                 {"samples", Json::array()}};
  for (const Progress progress("Running", data.size()); result["samples"].size() < data.size();) {
    const size_t i = result["samples"].size();
    progress.Show(i);
    const std::vector<Array> inputs = data.Load(i);
    Json sample = {{"input", data.name(i)}};
    WithContext(data.name(i), [&] {
      const std::vector<Array> outputs = session.Run(ViewsOf(inputs));
      if (IsClassifier(signature))
        sample["top"] = BestClasses(outputs[0].values<float>(), class_names);
      for (size_t k = 0; k < outputs.size(); ++k)
        sample["outputs"].push_back(Summarize(signature.outputs[k], outputs[k]));
      for (size_t k = 0; k < gathered.size(); ++k)
        std::ranges::copy(outputs[k].data, &gathered[k].data[i * outputs[k].data.size()]);
    });
    result["samples"].push_back(std::move(sample));
  }
  if (!gathered.empty()) result["files"] = WriteOutputs(signature.outputs, gathered);

  if (FLAGS_json)
    return fmt::print("{}\n", result.dump(2, ' ', false, Json::error_handler_t::replace));
  fmt::print("Backend: {} ({} DPU subgraphs)\n", FLAGS_backend, session.dpu_subgraphs().size());
  for (const Json& sample : result["samples"]) PrintSample(sample);
  for (const Json& file : result.value("files", Json::array()))
    fmt::print("Wrote {}\n", file.get<std::string>());
}

void Dispatch(const Arguments& arguments) {
  std::vector<std::string> flags = {"backend",     "threads",    "top",
                                    "class_names", "output_dir", "json"};
  std::ranges::copy(PreprocessingFlags(), std::back_inserter(flags));
  Run({"dpuforge-run", "MODEL INPUT...",
       "Runs a float, quantized or compiled xmodel on pictures, .npy files or folders of them.\n"
       "Pictures are prepared as they were for calibration, unless flags say otherwise.",
       flags, 2, SIZE_MAX, RunModel},
      arguments);
}

}  // namespace
}  // namespace dpuforge::cli

int main(int argc, char** argv) { return dpuforge::cli::Main(argc, argv, dpuforge::cli::Dispatch); }
