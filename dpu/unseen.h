// What a program does that AMD's compiler has not been seen to do, in 149 public programs. For such
// things there is only the word of AMD's simulator.
#pragma once

#include <set>
#include <string>

#include "dpu/instruction.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

struct Unseen {
  // Ways of addressing memory. Nothing vouches for them, and our compiler emits none.
  std::set<std::string> addressing;
  // Operators and ranges that AMD's manuals list as supported.
  std::set<std::string> modes;
};

[[nodiscard]] Unseen FindUnseen(const Program& program, const Target& target);

}  // namespace dpuforge::dpu
