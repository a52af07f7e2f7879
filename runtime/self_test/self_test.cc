#include "runtime/self_test/self_test.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/text.h"
#include "dpu/timing.h"
#include "op_registry/numeric/bulk.h"
#include "runtime/self_test/probes.h"
#include "runtime/self_test/program.h"
#include "runtime/sim/simulator/simulator.h"

namespace dpuforge::runtime {
namespace {

constexpr int64_t kBytes = 4 << 20;  // Of a copy: more than the caches hold.

double MedianSeconds(FunctionRef<void()> work) {
  std::array<Clock::duration, 5> times = {};
  for (Clock::duration& time : times) {
    const Clock::time_point begin = Clock::now();
    work();
    time = std::max(Clock::now() - begin, Clock::duration(1));
  }
  std::ranges::sort(times);
  return std::chrono::duration<double>(times[times.size() / 2]).count();
}

struct Execution {
  std::string output;
  uint64_t cycles = 0;
  Clock::duration time = {};
};

// Gives nothing if the DPU takes no more jobs.
using Execute = FunctionRef<std::optional<Execution>(const SelfTestProgram&, int core)>;

Execution Simulate(const SelfTestProgram& program, const dpu::Target& target, uint64_t seed) {
  RegionContents contents = program.contents;
  simulator::Memory memory;
  for (int i = 0; i < dpu::kRegionCount; ++i)
    memory[i] = {reinterpret_cast<int8_t*>(contents[i].data()), contents[i].size()};
  simulator::Simulator(program.code, target, program.regions).Run(memory, {.seed = seed});
  return {contents[kOutputRegion]};
}

std::string DescribeDifference(const std::string& actual, const std::string& expected) {
  constexpr size_t kExamples = 4;
  std::vector<std::string> examples;
  int count = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i]) continue;
    ++count;
    if (examples.size() == kExamples) continue;
    examples.push_back(fmt::format("byte {} is {}, not {}", i, static_cast<int8_t>(actual[i]),
                                   static_cast<int8_t>(expected[i])));
  }
  return fmt::format("{} of {} bytes: {}", count, expected.size(), Join(examples, "; "));
}

void RunCase(const SelfTestCase& test, const dpu::Target& target, Execute execute,
             SelfTestResult& result) {
  try {
    (void)dpu::Resolve(test.body, target);
  } catch (const Error& error) {
    result.outcome = "absent";
    result.detail = error.what();
    return;
  }
  const SelfTestProgram program = MakeSelfTestProgram(test, target);
  const std::string expected = Simulate(program, target, 1).output;
  result.estimated_cycles = dpu::Estimate(program.code, target).cycles;
  try {
    const std::optional<Execution> run = execute(program, result.core);
    if (!run) return;
    result.outcome = run->output == expected ? "passed" : "differs";
    if (run->output != expected) result.detail = DescribeDifference(run->output, expected);
    result.cycles = run->cycles;
    result.microseconds = std::chrono::duration<double, std::micro>(run->time).count();
  } catch (const Error& error) {
    result.outcome = "failed";
    result.detail = error.what();
  }
}

// `targets` has one for each core.
void RunCases(std::span<const dpu::Target> targets, std::span<const std::string> skip,
              const SelfTestListener& listener, Execute execute) {
  std::vector<std::vector<SelfTestCase>> cases(targets.size());
  std::ranges::transform(targets, cases.begin(), SelfTestCases);
  for (size_t index = 0; index < cases[0].size(); ++index) {
    for (size_t core = 0; core < targets.size(); ++core) {
      const SelfTestCase& test = cases[core][index];
      SelfTestResult result = {test.name, test.mode, test.unseen, static_cast<int>(core)};
      const bool goes_on = listener.starting(result);
      const bool skipped = std::ranges::count(skip, test.name) > 0;
      result.outcome = skipped ? "skipped" : "not run";
      if (goes_on && !skipped) RunCase(test, targets[core], execute, result);
      listener.ended(result);
    }
  }
}

}  // namespace

void CheckSelfTestNames(std::span<const std::string> skip) {
  std::vector<std::string> names;
  for (const SelfTestCase& test : SelfTestCases(dpu::FindTargetByName("B4096")))
    names.push_back(test.name);
  for (const std::string& name : skip) {
    if (std::ranges::count(names, name) == 0)
      throw UsageError("the self-test has no case '{}'{}", name, Suggestion(name, names));
  }
}

void SelfTest(Board& board, std::span<const std::string> skip, std::chrono::milliseconds timeout,
              const SelfTestListener& listener) {
  std::vector<dpu::Target> targets;
  // By name, which refuses a DPU that we cannot write code for.
  for (const CoreInfo& core : board.info().cores)
    targets.push_back(dpu::FindTargetByName(dpu::DecodeFingerprint(core.fingerprint).name()));
  const auto execute = [&](const SelfTestProgram& program, int core) -> std::optional<Execution> {
    if (board.is_hung()) return std::nullopt;
    const CheckedCode code = board.Load(program.code, targets[core], program.regions);
    std::vector<RegionBuffers> regions(board.cores());
    for (int i = 0; i < dpu::kRegionCount; ++i) {
      if (program.regions[i].bytes > 0) regions[core][i] = board.Allocate(0, program.contents[i]);
    }
    const JobReport job = board.Run(code, regions, CoreMask{1} << core, timeout);
    DeviceBuffer& output = *regions[core][kOutputRegion];
    const size_t bytes = program.contents[kOutputRegion].size();
    output.SyncFromDevice(0, static_cast<int64_t>(bytes));
    return Execution{{reinterpret_cast<const char*>(output.bytes().data()), bytes},
                     job.cycles,
                     job.end - job.begin};
  };
  RunCases(targets, skip, listener, execute);
}

void RehearseSelfTest(const dpu::Target& target, std::span<const std::string> skip,
                      const SelfTestListener& listener) {
  RunCases({&target, 1}, skip, listener, [&](const SelfTestProgram& program, int /*core*/) {
    return Simulate(program, target, 2);
  });
}

CopyRates MeasureCopies(Board& board) {
  const Buffer buffer = board.Allocate(kBytes);
  std::vector<std::byte> host(kBytes, std::byte{1});
  const auto rate = [](FunctionRef<void()> copy) { return kBytes / MedianSeconds(copy); };
  return {rate([&] {
            std::memcpy(buffer->bytes().data(), host.data(), kBytes);
            buffer->SyncToDevice(0, kBytes);
          }),
          rate([&] {
            buffer->SyncFromDevice(0, kBytes);
            std::memcpy(host.data(), buffer->bytes().data(), kBytes);
          })};
}

CpuRates MeasureCpu() {
  constexpr int kRuns = 20;  // Far longer than reading the clock.
  std::vector<std::byte> memory(2 * kBytes, std::byte{1});
  const auto copy = [&] {
    CopyPlane({1, kBytes, {0, 1}, {0, 1}}, 1, memory.data(), memory.data() + kBytes);
  };
  CpuRates rates = {{}, 2 * kBytes / MedianSeconds(copy)};
  for (const Probe& probe : Probes(kernels::ChosenSet())) {
    const double seconds = MedianSeconds([&] {
      for (int i = 0; i < kRuns; ++i) probe.run();
    });
    rates.effort_ns[static_cast<size_t>(probe.effort)] = 1e9 * seconds / kRuns / probe.count;
  }
  return rates;
}

}  // namespace dpuforge::runtime
