// The runner's usual mode: inputs in, results out.
#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>
#include <numeric>

#include "base/text.h"
#include "cli/common/progress.h"
#include "cli/data/class_names.h"
#include "cli/data/npy_writer.h"
#include "cli/run/common.h"
#include "cli/run/feed.h"
#include "cli/run/trace.h"

DEFINE_uint32(top, 5, "How many of a classifier's best classes to print.");
DEFINE_string(
    output_dir, "",
    "Write each output there, as <output name>.npy, with the samples along the first axis.");
DEFINE_string(dump_dir, "",
              "Write the int8 tensors that enter and leave the DPU subgraphs there, likewise.");

namespace dpuforge::cli {
namespace {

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
  fmt::print("{}\n", Printable(sample["input"].get<std::string>()));
  for (const Json& best : sample.value("top", Json::array())) {
    fmt::print("  {:>5}  {:>10.4f}  {}\n", best["class"].get<int>(), best["score"].get<double>(),
               Printable(best.value("name", "")));
  }
  for (const Json& output : sample.contains("top") ? Json::array() : sample["outputs"]) {
    fmt::print("  {} {}: from {:g} to {:g}\n", Printable(output["name"].get<std::string>()),
               ListText(output["shape"].get<xir::Shape>()), output["min"].get<double>(),
               output["max"].get<double>());
  }
}

// One .npy file for each tensor of a sample.
class TensorFiles {
 public:
  // `slot` counts a sample's tensors.
  void Append(size_t slot, const std::string& folder, const std::string& name, const Array& array) {
    if (slot == writers_.size()) writers_.emplace_back(PathFor(folder, name));
    writers_[slot].Append(array);
  }

  void Discard() {
    for (NpyWriter& writer : writers_) writer.Discard();
  }

  std::vector<std::string> Finish() {
    for (NpyWriter& writer : writers_) writer.Finish();
    std::vector<std::string> paths;
    paths.reserve(writers_.size());
    for (const NpyWriter& writer : writers_) paths.push_back(writer.path());
    return paths;
  }

 private:
  // A name comes from the model, so it must not choose the folder.
  [[nodiscard]] std::string PathFor(const std::string& folder, const std::string& whole) const {
    std::string name = whole.substr(0, 200);
    std::ranges::replace_if(
        name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
    const auto path = [&] { return (std::filesystem::path(folder) / (name + ".npy")).string(); };
    while (std::ranges::count(writers_, path(), &NpyWriter::path) > 0) name += '_';
    return path();
  }

  std::deque<NpyWriter> writers_;
};

Json Describe(const std::string& name, const Signature& signature,
              const std::vector<Array>& outputs, const std::vector<std::string>& class_names) {
  Json sample = {{"input", name}};
  if (IsClassifier(signature)) sample["top"] = BestClasses(outputs[0].values<float>(), class_names);
  for (size_t k = 0; k < outputs.size(); ++k)
    sample["outputs"].push_back(Summarize(signature.outputs[k], outputs[k]));
  return sample;
}

struct Outcome {
  std::string name;
  std::string failure;  // Why the rest is missing.
  Json description = {};
  std::vector<Array> outputs = {};
  DpuTensors tensors = {};
  bool device_failed = false;
};

bool HoldsNan(const Array& array) {
  return array.type == xir::kFloat32 &&
         std::ranges::any_of(array.values<float>(), [](float value) { return std::isnan(value); });
}

Outcome RunSample(Session& session, const Feed::Sample& sample, const Classes& classes) {
  Outcome outcome = {sample.name, sample.failure};
  if (!outcome.failure.empty()) return outcome;
  try {
    WithContext(sample.name, [&] {
      outcome.outputs = FLAGS_dump_dir.empty()
                            ? session.Run(ViewsOf(sample.inputs))
                            : RunAndCapture(session, sample.inputs, outcome.tensors);
      outcome.description =
          Describe(sample.name, session.signature(), outcome.outputs, classes.names);
    });
  } catch (const Error& error) {
    outcome.device_failed = session.device() != nullptr && outcome.outputs.empty() &&
                            std::ranges::none_of(sample.inputs, HoldsNan);
    outcome.failure = error.what();
  }
  return outcome;
}

// Prints and writes each sample as it comes, and keeps none.
class Report {
 public:
  explicit Report(const Session& session) : session_(session) {}

  void Add(const Outcome& outcome) {
    if (!outcome.failure.empty()) {
      fmt::print(stderr, "error: {}\n", Printable(outcome.failure));
      failed_.push_back({{"input", outcome.name}, {"error", outcome.failure}});
      return;
    }
    size_t slot = 0;
    for (; !FLAGS_output_dir.empty() && slot < outcome.outputs.size(); ++slot) {
      files_.Append(slot, FLAGS_output_dir, session_.signature().outputs[slot].name,
                    outcome.outputs[slot]);
    }
    for (const auto& [name, array] : outcome.tensors)
      files_.Append(slot++, FLAGS_dump_dir, name, array);
    if (FLAGS_json) {
      fmt::print("{}\n    {}", done_ == 0 ? "{\n  \"samples\": [" : ",",
                 Text(outcome.description, -1));
    } else {
      if (done_ == 0) PrintBackend(session_);
      PrintSample(outcome.description);
    }
    ++done_;
  }

  // What a faulty DPU gave before is in doubt too.
  [[noreturn]] void Abandon(const std::string& cause) {
    files_.Discard();
    throw Error("{}", cause);
  }

  // Throws Error if a sample has failed, once the others are safe.
  void Finish(Trace& trace) {
    std::vector<std::string> files = files_.Finish();
    if (const std::optional<std::string> path = trace.Write(session_)) files.push_back(*path);
    if (FLAGS_json) {
      Json rest = DescribeBackend(session_);
      if (!failed_.empty()) rest["failed"] = failed_;
      if (!files.empty()) rest["files"] = files;
      fmt::print("{}],{}\n", done_ == 0 ? "{\n  \"samples\": [" : "\n  ", Text(rest, 2).substr(1));
    } else {
      for (const std::string& file : files) fmt::print("Wrote {}\n", Printable(file));
    }
    if (failed_.empty()) return;
    throw Error("{} of {} samples failed{}", failed_.size(), failed_.size() + done_,
                done_ > 0 ? "; the results hold only the others, in their order" : "");
  }

 private:
  static std::string Text(const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace);
  }

  const Session& session_;
  TensorFiles files_;
  Json failed_ = Json::array();
  size_t done_ = 0;
};

// Each frame in flight has a thread, which also decodes its picture. Samples are reported in their
// order, and a thread waits if too many are ahead of a slow one.
void RunAll(Session& session, Feed& feed, Report& report) {
  const Classes classes = ClassesOf(session.signature());
  // Results on a terminal show the progress themselves.
  std::optional<Progress> progress;
  if (isatty(STDOUT_FILENO) == 0) progress.emplace("Running", feed.expected_size());
  std::mutex mutex;
  std::condition_variable moved;
  std::map<size_t, Outcome> ahead;
  size_t next = 0;
  bool stopped = false;
  const auto step = [&] {
    const std::optional<Feed::Sample> sample = feed.NextOrFailure();
    if (!sample) return false;
    Outcome outcome = RunSample(session, *sample, classes);
    std::unique_lock lock(mutex);
    if (outcome.device_failed) report.Abandon(outcome.failure);
    ahead.emplace(sample->index, std::move(outcome));
    while (const auto ready = ahead.extract(next)) {
      report.Add(ready.mapped());
      ++next;
    }
    if (progress) progress->Show(next);
    moved.notify_all();
    moved.wait(lock, [&] { return stopped || std::ssize(ahead) < 2 * session.frames(); });
    return true;
  };
  ThreadPool pool(session.frames());
  Repeat(pool, [&](int /*thread*/) {
    try {
      return step();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      stopped = true;
      moved.notify_all();
      throw;
    }
  });
}

}  // namespace

void Infer(const Arguments& operands) {
  Trace trace(operands);
  SessionOptions options = OptionsFromFlags();
  if (Trace::is_wanted()) options.tracer = [&](const runtime::Span& span) { trace.Add(span); };
  Session session(operands[0], options);
  WithContext(operands[0], [&] { session.CheckRunnable(); });
  Feed feed({operands.begin() + 1, operands.end()}, session);
  Report report(session);
  RunAll(session, feed, report);
  report.Finish(trace);
}

}  // namespace dpuforge::cli
