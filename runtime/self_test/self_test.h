// Compares a DPU with the simulator in every mode of the instruction set.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/device/board.h"

namespace dpuforge::runtime {

struct SelfTestResult {
  std::string name;
  std::string mode;
  bool unseen;
  // "passed", "differs", "failed" (the job did), "absent" (from this DPU), "skipped" (on request)
  // or "not run" (after a hang).
  std::string outcome = {};
  std::string detail = {};
  uint64_t cycles = 0;
};

// Throws UsageError if `skip` names no case.
[[nodiscard]] std::vector<SelfTestResult> SelfTest(Board& board, int core,
                                                   std::span<const std::string> skip,
                                                   std::chrono::milliseconds timeout);

// The same with a second simulator in the place of the hardware, which has other noise in its
// banks.
[[nodiscard]] std::vector<SelfTestResult> RehearseSelfTest(const dpu::Target& target,
                                                           std::span<const std::string> skip);

}  // namespace dpuforge::runtime
