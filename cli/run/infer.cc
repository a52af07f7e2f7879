// The runner's usual mode: inputs in, results out.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <mutex>
#include <numeric>

#include "base/file.h"
#include "base/text.h"
#include "cli/progress.h"
#include "cli/run/common.h"
#include "cli/run/feed.h"
#include "cli/run/trace.h"
#include "cli/table.h"

DEFINE_uint32(top, 5, "How many of a classifier's best classes to print.");
DEFINE_string(class_names, "", "A text file with one class name on each line, from class 0 on.");
DEFINE_string(
    output_dir, "",
    "Write each output there, as <output name>.npy, with the samples along the first axis.");
DEFINE_string(dump_dir, "",
              "Write the int8 tensors that enter and leave the DPU subgraphs there, likewise.");

namespace dpuforge::cli {
namespace {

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

// Gathers tensors from samples that come in any order, for one .npy file each.
class Gatherer {
 public:
  explicit Gatherer(std::string folder) : folder_(std::move(folder)) {}

  // `slot` counts a sample's tensors.
  void Add(size_t slot, const std::string& name, size_t sample, const Array& array) {
    if (folder_.empty()) return;
    if (slot == tensors_.size()) tensors_.push_back({name, Array(array.shape, array.type)});
    std::string& data = tensors_[slot].array.data;
    data.resize(std::max(data.size(), (sample + 1) * array.data.size()));
    std::ranges::copy(array.data, &data[sample * array.data.size()]);
  }

  // A name comes from the model, so it must not choose the folder.
  void Write(int samples, std::vector<std::string>& paths) {
    for (auto& [whole_name, array] : tensors_) {
      std::string name = whole_name.substr(0, 200);
      std::ranges::replace_if(
          name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
      const auto path = [&] { return (std::filesystem::path(folder_) / (name + ".npy")).string(); };
      while (std::ranges::count(paths, path()) > 0) name += '_';
      array.shape = runtime::BatchShape(array.shape, samples);
      WriteNpy(paths.emplace_back(path()), array);
    }
  }

 private:
  struct Named {
    std::string name;
    Array array;
  };

  std::string folder_;
  std::vector<Named> tensors_;
};

Json Describe(const std::string& name, const Signature& signature,
              const std::vector<Array>& outputs, const std::vector<std::string>& class_names) {
  Json sample = {{"input", name}};
  if (IsClassifier(signature)) sample["top"] = BestClasses(outputs[0].values<float>(), class_names);
  for (size_t k = 0; k < outputs.size(); ++k)
    sample["outputs"].push_back(Summarize(signature.outputs[k], outputs[k]));
  return sample;
}

// Each frame in flight has a thread, which also decodes its picture. Returns a list of the samples.
Json RunAll(Session& session, Feed& feed, Gatherer& results, Gatherer& dumps) {
  const Signature& signature = session.signature();
  const std::vector<std::string> class_names = ReadClassNames(signature);
  const Progress progress("Running", feed.expected_size());
  Json samples = Json::array();
  std::mutex mutex;
  ThreadPool pool(session.frames());
  Repeat(pool, [&](int /*thread*/) {
    const std::optional<Feed::Sample> sample = feed.Next();
    if (!sample) return false;
    WithContext(sample->name, [&] {
      DpuTensors tensors;
      const std::vector<Array> outputs = FLAGS_dump_dir.empty()
                                             ? session.Run(ViewsOf(sample->inputs))
                                             : RunAndCapture(session, sample->inputs, tensors);
      Json description = Describe(sample->name, signature, outputs, class_names);
      const std::scoped_lock lock(mutex);
      samples[sample->index] = std::move(description);
      for (size_t k = 0; k < outputs.size(); ++k)
        results.Add(k, signature.outputs[k].name, sample->index, outputs[k]);
      for (size_t k = 0; const auto& [name, array] : tensors)
        dumps.Add(k++, name, sample->index, array);
      progress.Show(samples.size());
    });
    return true;
  });
  return samples;
}

}  // namespace

void Infer(const Arguments& operands) {
  Trace trace(operands);
  SessionOptions options = OptionsFromFlags();
  if (Trace::is_wanted()) options.tracer = [&](const runtime::Span& span) { trace.Add(span); };
  Session session(operands[0], options);
  WithContext(operands[0], [&] { session.CheckRunnable(); });
  Feed feed({operands.begin() + 1, operands.end()}, session);
  Gatherer results(FLAGS_output_dir);
  Gatherer dumps(FLAGS_dump_dir);

  Json result = DescribeBackend(session);
  result["samples"] = RunAll(session, feed, results, dumps);
  std::vector<std::string> files;
  results.Write(static_cast<int>(result["samples"].size()), files);
  dumps.Write(static_cast<int>(result["samples"].size()), files);
  if (const std::optional<std::string> path = trace.Write(session)) files.push_back(*path);
  if (!files.empty()) result["files"] = files;

  if (FLAGS_json) return PrintJson(result);
  PrintBackend(session);
  for (const Json& sample : result["samples"]) PrintSample(sample);
  for (const std::string& file : files) fmt::print("Wrote {}\n", file);
}

}  // namespace dpuforge::cli
