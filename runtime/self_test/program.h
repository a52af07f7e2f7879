// Makes a whole program of a case.
#pragma once

#include <array>
#include <string>

#include "dpu/footprint.h"
#include "runtime/self_test/cases.h"

namespace dpuforge::runtime {

using RegionContents = std::array<std::string, dpu::kRegionCount>;

struct SelfTestProgram {
  dpu::Program code;
  dpu::Regions regions;
  RegionContents contents;  // Seeded noise, in the output too, so that a stray write shows.
};

// Loads just what the case reads and saves just what it defines, one instruction at a time, so
// that the result owes nothing to the banks' leftovers. Throws Error if the target lacks the mode.
[[nodiscard]] SelfTestProgram MakeSelfTestProgram(const SelfTestCase& test,
                                                  const dpu::Target& target);

}  // namespace dpuforge::runtime
