// Compares a DPU with the simulator in every mode of the instruction set.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "op_registry/effort.h"
#include "runtime/device/board.h"

namespace dpuforge::runtime {

struct SelfTestResult {
  std::string name;
  std::string mode;
  bool unseen;
  int core;
  // "passed", "differs", "failed" (the job did), "absent" (from this DPU), "skipped" (on request)
  // or "not run" (after a hang, or once the test is stopped).
  std::string outcome = {};
  std::string detail = {};
  uint64_t cycles = 0;
  double estimated_cycles = 0;
  double microseconds = 0;  // From the start of the job to its end, as the CPU sees them.
};

// A case may freeze the board, so each is told of before it starts, and again when it has ended.
struct SelfTestListener {
  FunctionRef<bool(const SelfTestResult&)> starting;  // False if it is not to run.
  FunctionRef<void(const SelfTestResult&)> ended;
};

// Throws UsageError if `skip` has a name that no case has.
void CheckSelfTestNames(std::span<const std::string> skip);

// Each case runs on every core before the next one does.
void SelfTest(Board& board, std::span<const std::string> skip, std::chrono::milliseconds timeout,
              const SelfTestListener& listener);

// The same with a second simulator in the place of the hardware, which has other noise in its
// banks.
void RehearseSelfTest(const dpu::Target& target, std::span<const std::string> skip,
                      const SelfTestListener& listener);

// How fast the CPU fills a buffer of the device and reads it back, syncs included.
struct CopyRates {
  double to_device;  // Bytes a second.
  double from_device;
};
[[nodiscard]] CopyRates MeasureCopies(Board& board);

// On the calling thread.
struct CpuRates {
  Efforts effort_ns;  // 0 for an effort whose kernel this processor lacks.
  double memory;      // Bytes a second that a copy reads and writes.
};
[[nodiscard]] CpuRates MeasureCpu();

}  // namespace dpuforge::runtime
