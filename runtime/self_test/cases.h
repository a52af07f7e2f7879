// One small piece of work for each mode of the instruction set.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dpu/instruction.h"
#include "dpu/target.h"

namespace dpuforge::runtime {

// Where a case's own transfers go. The program around it uses the same regions.
inline constexpr int kParameterRegion = 0;
inline constexpr int kInputRegion = 2;
inline constexpr int kOutputRegion = 3;

struct SelfTestCase {
  std::string name;
  std::string mode;   // In words.
  bool unseen;        // In any program from AMD's compiler that we know.
  dpu::Program body;  // Without tokens. Nothing in it reads what another part of it writes.
  bool positive_parameters = false;
  bool positive_inputs = false;
  bool side_by_side = false;      // Its instructions all start on the same signal.
  bool computed_weights = false;  // They are some of the channels of an input.
};

// From the least risk to the greatest: the seen modes, the forms of dpu/forms.h, and those that our
// compiler has no use for. The target may lack some, which `dpu::Resolve` then refuses.
[[nodiscard]] std::vector<SelfTestCase> SelfTestCases(const dpu::Target& target);

}  // namespace dpuforge::runtime
