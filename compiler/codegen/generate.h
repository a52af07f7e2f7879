// The machine code of one DPU subgraph: every stage of the compiler, in order.
#pragma once

#include <span>

#include "compiler/codegen/dump.h"
#include "compiler/codegen/interleave.h"

namespace dpuforge::compiler {

struct Code {
  Storage storage;
  Stream stream;
  std::string dump;
};

// `serial` asks for the naive plan with no overlap. The program has passed the bounds, token and
// race checks, and uses none of the addressing forms that `dpu::FindUnseen` looks for.
[[nodiscard]] Code Generate(std::span<xir::Op* const> ops, const dpu::Target& target, bool serial,
                            Dumper dumper);

}  // namespace dpuforge::compiler
