// The machine code of one DPU subgraph: every stage of the compiler, in order.
#pragma once

#include <span>

#include "compiler/codegen/dump.h"
#include "compiler/codegen/interleave.h"
#include "dpu/unseen.h"

namespace dpuforge::compiler {

struct Code {
  Storage storage;
  Stream stream;
  dpu::Unseen unseen;
  std::string dump;
};

// `serial` asks for the naive plan with no overlap. The program has passed the bounds, token and
// race checks. Of what `dpu::FindUnseen` looks for, it has only documented or confirmed forms.
[[nodiscard]] Code Generate(std::span<xir::Op* const> ops, const dpu::Target& target, bool serial,
                            Dumper dumper);

}  // namespace dpuforge::compiler
