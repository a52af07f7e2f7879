#include "cli/run/trace.h"

#include <filesystem>
#include <utility>

#include "base/file.h"
#include "cli/run/common.h"

DEFINE_string(trace, "", "Write when each subgraph ran to this file, for ui.perfetto.dev.");

namespace dpuforge::cli {
namespace {

constexpr int kFramesProcess = 1;
constexpr int kCoresProcess = 2;

}  // namespace

Trace::Trace(std::span<const std::string> operands) {
  for (const std::string& operand : operands) {
    if (std::error_code ignored; std::filesystem::equivalent(operand, FLAGS_trace, ignored))
      throw UsageError("the trace would replace '{}'; give --trace another file", operand);
  }
}

bool Trace::is_wanted() { return !FLAGS_trace.empty(); }

void Trace::Add(const runtime::Span& span) {
  if (is_wanted()) by_lane_[span.lane].push_back(span);
}

std::optional<std::string> Trace::Write(const Session& session) const {
  if (!is_wanted()) return std::nullopt;
  // Event by event, since a tree of them all would be many times as large.
  std::string text;
  const auto add = [&](Json event, int process, int track) {
    event["pid"] = process;
    event["tid"] = 1000 * process + track;  // Perfetto takes equal numbers for one thread.
    text += text.empty() ? "{\"traceEvents\": [\n" : ",\n";
    text += event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  const auto label = [&](const char* kind, const std::string& name, int process, int track) {
    add({{"ph", "M"}, {"name", kind}, {"args", {{"name", name}}}}, process, track);
  };
  const auto slice = [&](const runtime::Stage& stage, const auto& times) {
    using Microseconds = std::chrono::duration<double, std::micro>;
    return Json{{"ph", "X"},
                {"name", stage.name},
                {"cat", stage.on_dpu ? "DPU" : "CPU"},
                {"ts", Microseconds(times.begin - start_).count()},
                {"dur", Microseconds(times.end - times.begin).count()}};
  };

  label("process_name", "Frames in flight", kFramesProcess, 0);
  for (int lane = 0; lane < session.frames(); ++lane)
    label("thread_name", fmt::format("Lane {}", lane), kFramesProcess, lane);
  if (const runtime::DeviceInfo* device = session.device()) {
    label("process_name", "DPU", kCoresProcess, 0);
    for (int core = 0; const runtime::CoreInfo& info : device->cores)
      label("thread_name", info.name, kCoresProcess, core++);
  }
  for (const std::vector<runtime::Span>& spans : by_lane_) {
    bool labelled = false;
    for (const runtime::Span& span : spans) {
      const runtime::Stage& stage = session.stages()[span.stage];
      // Slices of one track may not overlap.
      const int track = span.lane + (span.overlaps ? session.frames() : 0);
      if (span.overlaps && !std::exchange(labelled, true))
        label("thread_name", fmt::format("Lane {}, waiting", span.lane), kFramesProcess, track);
      add(slice(stage, span), kFramesProcess, track);
      if (!span.job) continue;
      Json job = slice(stage, *span.job);
      job["args"] = {{"cycles", span.job->cycles}, {"lane", span.lane}};
      add(std::move(job), kCoresProcess, span.job->core);
    }
  }
  WriteFileAtomically(FLAGS_trace, text + "\n]}\n");
  return FLAGS_trace;
}

}  // namespace dpuforge::cli
