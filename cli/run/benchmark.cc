// --benchmark: frames per second, latency, and the time of each subgraph.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <random>

#include "base/text.h"
#include "cli/run/common.h"
#include "cli/run/feed.h"
#include "cli/run/trace.h"

DEFINE_double(
    seconds, 5,
    "How long a benchmark runs, unless --count is given. If given, it also ends a stream.");
DEFINE_uint32(count, 0, "How many frames to run.");

namespace dpuforge::cli {
namespace {

using runtime::Clock;
using runtime::Milliseconds;
using Samples = std::vector<std::vector<Array>>;

constexpr size_t kMaxSamples = 16;  // They are decoded beforehand, and take turns.
constexpr int kWarmUpFrames = 2;    // For each thread.

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// Floats from 0 to 1, and integers of 0, which are valid as indices.
std::vector<Array> MadeUpSample(const Signature& signature) {
  std::mt19937 random(0);
  std::vector<Array> arrays;
  for (const Port& port : signature.inputs) {
    Array& array = arrays.emplace_back(runtime::MakeInput(port));
    if (array.type != xir::kFloat32) continue;
    for (float& value : array.values<float>())
      value = std::uniform_real_distribution<float>()(random);
  }
  return arrays;
}

Samples LoadSamples(std::span<const std::string> paths, const Session& session) {
  if (paths.empty()) return {MadeUpSample(session.signature())};
  Samples samples;
  Feed feed(paths, session);
  for (std::optional<Feed::Sample> sample; samples.size() < kMaxSamples && (sample = feed.Next());)
    samples.push_back(std::move(sample->inputs));
  return samples;
}

class StageTimes {
 public:
  // Spans before this are not counted.
  void Begin(const Session& session) {
    by_lane_.assign(session.frames(), std::vector<Total>(session.stages().size()));
  }

  // A lane has one thread at a time, so this needs no lock. Returns whether the span counts.
  bool Add(const runtime::Span& span) {
    if (by_lane_.empty()) return false;
    Total& total = by_lane_[span.lane][span.stage];
    total.time += span.end - span.begin;
    if (span.job) total.on_core += span.job->end - span.job->begin;
    if (span.job) total.cycles += span.job->cycles;
    return true;
  }

  // Means for one frame.
  [[nodiscard]] Json Describe(const Session& session, double frames) const {
    Json stages = Json::array();
    for (size_t i = 0; const runtime::Stage& stage : session.stages()) {
      Total sum;
      for (const std::vector<Total>& lane : by_lane_)
        sum = {sum.time + lane[i].time, sum.on_core + lane[i].on_core, sum.cycles + lane[i].cycles};
      ++i;
      if (sum.time == Clock::duration()) continue;  // It only renames tensors.
      stages.push_back({{"name", stage.name},
                        {"device", stage.on_dpu ? "DPU" : "CPU"},
                        {"ms", Milliseconds(sum.time) / frames}});
      if (!stage.on_dpu || session.device() == nullptr) continue;
      stages.back()["core_ms"] = Milliseconds(sum.on_core) / frames;
      stages.back()["cycles"] = std::llround(static_cast<double>(sum.cycles) / frames);
    }
    return stages;
  }

 private:
  struct Total {
    Clock::duration time = {};
    Clock::duration on_core = {};
    uint64_t cycles = 0;
  };
  std::vector<std::vector<Total>> by_lane_;
};

// Keeps every lane of a session busy.
class Load {
 public:
  Load(Session& session, const Samples& samples)
      : session_(session), pool_(session.frames()), threads_(session.frames()) {
    for (const std::vector<Array>& sample : samples) views_.push_back(ViewsOf(sample));
  }

  // At least one frame. Returns the latencies in milliseconds, sorted.
  std::vector<float> Run(uint64_t count, std::chrono::duration<double> limit) {
    const Clock::time_point start = Clock::now();
    std::atomic<uint64_t> next = 0;
    Repeat(pool_, [&](int index) {
      const Clock::time_point begin = Clock::now();
      RequireNotAskedToEnd();
      const uint64_t frame = next++;
      if (frame >= count || (frame > 0 && begin - start >= limit)) return false;
      session_.RunInto(views_[frame % views_.size()], threads_[index].outputs);
      threads_[index].latencies.push_back(static_cast<float>(Milliseconds(Clock::now() - begin)));
      return true;
    });
    elapsed = Clock::now() - start;
    std::vector<float> all;
    for (Thread& thread : threads_)
      std::ranges::copy(std::exchange(thread.latencies, {}), std::back_inserter(all));
    std::ranges::sort(all);
    return all;
  }

  std::chrono::duration<double> elapsed = {};

 private:
  struct Thread {
    std::vector<Array> outputs;
    std::vector<float> latencies;
  };

  Session& session_;
  ThreadPool pool_;
  std::vector<Thread> threads_;
  std::vector<std::vector<ArrayView>> views_;
};

void PrintResult(const Json& result) {
  const Json& latency = result["latency_ms"];
  fmt::print("Frames: {} in {:.2f} s, {} in flight\nThroughput: {:.1f} frames per second\n",
             result["frames"].get<int64_t>(), result["seconds"].get<double>(),
             result["frames_in_flight"].get<int>(), result["frames_per_second"].get<double>());
  fmt::print("Latency: median {:.3f} ms, 90% {:.3f}, 99% {:.3f}, longest {:.3f}\n",
             latency["p50"].get<double>(), latency["p90"].get<double>(),
             latency["p99"].get<double>(), latency["max"].get<double>());
  fmt::print("Resident memory: {:.1f} MiB before, {:.1f} MiB after\n\n",
             result["resident_bytes"]["before"].get<double>() / (1 << 20),
             result["resident_bytes"]["after"].get<double>() / (1 << 20));
  constexpr std::string_view kRow = "{:>10}  {:>10}  {:>12}  {:<3}  {}\n";
  fmt::print(kRow, "ms a frame", "on a core", "cycles", "", "subgraph");
  for (const Json& stage : result["subgraphs"]) {
    const bool counted = stage.contains("cycles");
    fmt::print(kRow, fmt::format("{:.3f}", stage["ms"].get<double>()),
               counted ? fmt::format("{:.3f}", stage["core_ms"].get<double>()) : "",
               counted ? stage["cycles"].dump() : "", stage["device"].get<std::string>(),
               Printable(stage["name"].get<std::string>()));
  }
  for (const Json& file : result.value("files", Json::array()))
    fmt::print("Wrote {}\n", Printable(file.get<std::string>()));
}

}  // namespace

void Benchmark(const Arguments& operands) {
  if (!std::isfinite(FLAGS_seconds) || FLAGS_seconds <= 0 || (IsGiven("count") && FLAGS_count == 0))
    throw UsageError("--seconds and --count must be above 0");
  if (IsGiven("seconds") && IsGiven("count"))
    throw UsageError("give --seconds or --count, not both");
  Trace trace(operands);
  StageTimes times;
  SessionOptions options = OptionsFromFlags();
  options.tracer = [&](const runtime::Span& span) {
    if (times.Add(span)) trace.Add(span);
  };
  Session session(operands[0], options);
  WithContext(operands[0], [&] { session.CheckRunnable(); });
  const Samples samples = LoadSamples(std::span(operands).subspan(1), session);

  constexpr std::chrono::duration<double> kNoLimit(INFINITY);
  Load load(session, samples);
  load.Run(kWarmUpFrames * session.frames(), kNoLimit);
  times.Begin(session);
  const int64_t resident = ResidentBytes();
  const std::vector<float> latencies =
      FLAGS_count > 0 ? load.Run(FLAGS_count, kNoLimit)
                      : load.Run(UINT64_MAX, std::chrono::duration<double>(FLAGS_seconds));
  const auto frames = static_cast<double>(latencies.size());
  const auto percentile = [&](int share) {
    return latencies[(latencies.size() * share + 99) / 100 - 1];
  };

  Json result = DescribeBackend(session);
  result["frames"] = latencies.size();
  result["seconds"] = load.elapsed.count();
  result["frames_per_second"] = frames / load.elapsed.count();
  result["latency_ms"] = {{"p50", percentile(50)},
                          {"p90", percentile(90)},
                          {"p99", percentile(99)},
                          {"max", percentile(100)}};
  result["resident_bytes"] = {{"before", resident}, {"after", ResidentBytes()}};
  result["subgraphs"] = times.Describe(session, frames);
  if (const std::optional<std::string> path = trace.Write(session)) result["files"] = {*path};
  if (FLAGS_json) return PrintJson(result);
  PrintBackend(session);
  PrintResult(result);
}

}  // namespace dpuforge::cli
