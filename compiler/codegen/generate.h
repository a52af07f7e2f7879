// The machine code of one DPU subgraph: every stage of the compiler, in order.
#pragma once

#include <span>

#include "compiler/codegen/interleave.h"
#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

struct Code {
  Storage storage;
  Stream stream;
};

// `serial` asks for the naive plan with no overlap. The program has passed the bounds, token and
// race checks, and uses only addressing forms that AMD's compiler is seen to.
[[nodiscard]] Code Generate(std::span<xir::Op* const> ops, const dpu::Target& target, bool serial);

}  // namespace dpuforge::compiler
