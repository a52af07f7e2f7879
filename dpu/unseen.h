// What a program does that AMD's compiler has not been seen to do, in its public programs. For such
// things there is only the word of AMD's simulator.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dpu/forms.h"
#include "dpu/instruction.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

struct Unseen {
  // Ways of addressing memory that would gain nothing, so that our compiler never emits them.
  std::set<std::string> addressing;
  FormSet forms;
  std::vector<FormSet> by_instruction;
};

[[nodiscard]] Unseen FindUnseen(const Program& program, const Target& target);

}  // namespace dpuforge::dpu
