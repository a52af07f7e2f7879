// The runner's usual mode: inputs in, results out.
#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <mutex>

#include "cli/common/model_flags.h"
#include "cli/common/progress.h"
#include "cli/run/report.h"
#include "cli/run/trace.h"
#include "op_registry/model/levels.h"
#include "op_registry/registry.h"
#include "vision/description.h"

DEFINE_uint32(top, 5, "How many of a classifier's best classes to print.");
DECLARE_uint32(count);
DECLARE_double(seconds);

namespace dpuforge::cli {
namespace {

// Beside those in flight, one thread decodes the next frame and one draws the last.
constexpr int kExtraThreads = 2;

Json Summarize(const Port& port, const Array& array) {
  Json summary = {{"name", port.name}, {"shape", array.shape}};
  DispatchType(array.type, [&]<class T>(T) {
    if (array.data.empty()) return;
    const auto [low, high] = std::ranges::minmax(array.values<T>());
    summary.update({{"min", 1.0 * low}, {"max", 1.0 * high}});
  });
  return summary;
}

bool HoldsNan(const Array& array) {
  return array.type == xir::kFloat32 &&
         std::ranges::any_of(array.values<float>(), [](float value) { return std::isnan(value); });
}

// A detector's tensors are computed in full only if they are asked for.
void Compute(Session& session, const Feed::Sample& sample, const PredictOptions& options,
             Outcome& outcome) {
  const vision::Head* head = session.head();
  const bool summarized = head == nullptr || head->task().kind == "classify";
  const bool whole = summarized || !FLAGS_output_dir.empty() || !FLAGS_dump_dir.empty();
  if (whole) {
    outcome.outputs = FLAGS_dump_dir.empty()
                          ? session.Run(ViewsOf(sample.inputs))
                          : RunAndCapture(session, sample.inputs, outcome.tensors);
  }
  if (head != nullptr) {
    const Prediction prediction =
        whole ? head->Decode(outcome.outputs, sample.placement, options)
              : session.Predict(ViewsOf(sample.inputs), sample.placement, options);
    outcome.description = vision::ToJson(prediction, head->task());
    if (!FLAGS_draw.empty()) outcome.drawing.emplace(sample, prediction);
  }
  RoundToLevels(session.signature().outputs, outcome.outputs);
  for (size_t k = 0; summarized && k < outcome.outputs.size(); ++k)
    outcome.description["outputs"].push_back(
        Summarize(session.signature().outputs[k], outcome.outputs[k]));
}

Outcome RunSample(Session& session, const Feed::Sample& sample, const PredictOptions& options) {
  Outcome outcome = {sample.origin, sample.failure};
  if (!outcome.failure.empty()) return outcome;
  try {
    WithContext(sample.origin.name, [&] { Compute(session, sample, options, outcome); });
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    outcome.device_failed = session.device() != nullptr && outcome.outputs.empty() &&
                            std::ranges::none_of(sample.inputs, HoldsNan);
    outcome.failure = error.what();
  }
  return outcome;
}

// Each sample has a thread, which takes it from its file to its drawing. Samples are reported in
// their order, and a thread waits if too many are ahead of a slow one.
void RunAll(Session& session, Feed& feed, const PredictOptions& options, Report& report) {
  // Results on a terminal show the progress themselves.
  std::optional<Progress> progress;
  if (isatty(STDOUT_FILENO) == 0) progress.emplace("Running", feed.expected_size());
  ThreadPool pool(session.frames() + kExtraThreads);
  const auto start = std::chrono::steady_clock::now();
  const bool timed = IsGiven("seconds");
  std::atomic<uint64_t> started = 0;
  std::mutex mutex;
  std::condition_variable moved;
  std::map<size_t, Outcome> ahead;
  size_t next = 0;
  bool stopped = false;
  const auto step = [&] {
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
    if ((FLAGS_count > 0 && started++ >= FLAGS_count) || (timed && passed.count() > FLAGS_seconds))
      return false;
    const std::optional<Feed::Sample> sample = feed.NextOrFailure();
    if (!sample) return false;
    Outcome outcome = RunSample(session, *sample, options);
    std::unique_lock lock(mutex);
    ahead.emplace(sample->index, std::move(outcome));
    while (const auto ready = ahead.extract(next)) {
      report.Add(ready.mapped());
      ++next;
    }
    if (progress) progress->Show(next);
    moved.notify_all();
    moved.wait(lock, [&] { return stopped || std::ssize(ahead) < pool.threads(); });
    return true;
  };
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

void CheckFlagsFit(const Session& session) {
  const bool detects = session.head() != nullptr && session.head()->task().finds_objects();
  for (const char* flag : {"confidence", "iou", "max_detections", "draw"}) {
    if (!IsGiven(flag)) continue;
    session.CheckHasTask();
    if (!detects && flag != std::string_view("draw"))
      throw UsageError("--{} is for detectors, and the model's task is '{}'", flag,
                       session.head()->task().kind);
  }
}

}  // namespace

void Infer(const Arguments& operands) {
  const std::span inputs = std::span(operands).subspan(1);
  const PredictOptions predict = PredictOptionsFromFlags({.top = FLAGS_top});
  Trace trace(operands);
  SessionOptions options = OptionsFromFlags();
  if (Trace::is_wanted()) options.tracer = [&](const runtime::Span& span) { trace.Add(span); };
  xir::Graph model = LoadModel(operands[0]);
  WithContext(operands[0], [&] { ApplyTaskFlags(model); });
  Session session(std::move(model), options, operands[0]);
  WithContext(operands[0], [&] {
    session.CheckRunnable();
    CheckFlagsFit(session);
  });
  Feed feed(inputs, session, data::Dataset::Form::kForSession);
  Report report(session, inputs, feed);
  if (feed.is_stream() || !FLAGS_draw.empty()) NoteSignals();
  try {
    RunAll(session, feed, predict, report);
    if (!feed.is_stream()) RequireNotAskedToEnd();
  } catch (const Error& error) {
    report.BreakOff(error.what());
    throw;
  }
  report.Finish(trace.Write(session));
}

}  // namespace dpuforge::cli
