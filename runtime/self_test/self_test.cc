#include "runtime/self_test/self_test.h"

#include <algorithm>
#include <optional>

#include "base/function_ref.h"
#include "base/text.h"
#include "runtime/self_test/program.h"
#include "runtime/sim/simulator/simulator.h"

namespace dpuforge::runtime {
namespace {

struct Execution {
  std::string output;
  uint64_t cycles = 0;
};

// Gives nothing if the DPU takes no more jobs.
using Execute = FunctionRef<std::optional<Execution>(const SelfTestProgram&)>;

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

SelfTestResult RunCase(const SelfTestCase& test, const dpu::Target& target, Execute execute) {
  const auto result = [&](const char* outcome, std::string detail = "", uint64_t cycles = 0) {
    return SelfTestResult{test.name, test.mode, test.unseen, outcome, std::move(detail), cycles};
  };
  try {
    (void)dpu::Resolve(test.body, target);
  } catch (const Error& error) {
    return result("absent", error.what());
  }
  const SelfTestProgram program = MakeSelfTestProgram(test, target);
  const std::string expected = Simulate(program, target, 1).output;
  try {
    const std::optional<Execution> run = execute(program);
    if (!run) return result("not run");
    if (run->output == expected) return result("passed", "", run->cycles);
    return result("differs", DescribeDifference(run->output, expected), run->cycles);
  } catch (const Error& error) {
    return result("failed", error.what());
  }
}

std::vector<SelfTestResult> RunCases(const dpu::Target& target, std::span<const std::string> skip,
                                     Execute execute) {
  const std::vector<SelfTestCase> cases = SelfTestCases(target);
  std::vector<std::string> names(cases.size());
  std::ranges::transform(cases, names.begin(), &SelfTestCase::name);
  for (const std::string& name : skip) {
    if (std::ranges::count(names, name) == 0)
      throw UsageError("the self-test has no case '{}'{}", name, Suggestion(name, names));
  }
  std::vector<SelfTestResult> results;
  results.reserve(cases.size());
  for (const SelfTestCase& test : cases) {
    results.push_back(std::ranges::count(skip, test.name) > 0
                          ? SelfTestResult{test.name, test.mode, test.unseen, "skipped"}
                          : RunCase(test, target, execute));
  }
  return results;
}

}  // namespace

std::vector<SelfTestResult> SelfTest(Board& board, int core, std::span<const std::string> skip,
                                     std::chrono::milliseconds timeout) {
  // By name, which refuses a DPU that we cannot write code for.
  const dpu::Target target =
      dpu::FindTargetByName(dpu::DecodeFingerprint(board.info().cores[core].fingerprint).name());
  return RunCases(target, skip, [&](const SelfTestProgram& program) -> std::optional<Execution> {
    if (board.is_hung()) return std::nullopt;
    const CheckedCode code = board.Load(program.code, target, program.regions);
    std::vector<RegionBuffers> regions(board.cores());
    for (int i = 0; i < dpu::kRegionCount; ++i) {
      if (program.regions[i].bytes > 0) regions[core][i] = board.Allocate(0, program.contents[i]);
    }
    const JobReport job = board.Run(code, regions, CoreMask{1} << core, timeout);
    DeviceBuffer& output = *regions[core][kOutputRegion];
    const size_t bytes = program.contents[kOutputRegion].size();
    output.SyncFromDevice(0, static_cast<int64_t>(bytes));
    return Execution{{reinterpret_cast<const char*>(output.bytes().data()), bytes}, job.cycles};
  });
}

std::vector<SelfTestResult> RehearseSelfTest(const dpu::Target& target,
                                             std::span<const std::string> skip) {
  return RunCases(target, skip,
                  [&](const SelfTestProgram& program) { return Simulate(program, target, 2); });
}

}  // namespace dpuforge::runtime
