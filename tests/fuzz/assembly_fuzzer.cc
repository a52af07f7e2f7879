// Assembly text, which must mean the same after a round trip through machine code.
#include "dpu/instruction.h"
#include "tests/fuzz/support.h"

namespace dpuforge::fuzz {

void Read(std::string_view input) {
  const dpu::Program program = dpu::Assemble(input);
  dpu::Program again;
  Accepts([&] { again = dpu::Assemble(dpu::Disassemble(dpu::Decode(dpu::Encode(program)))); });
  if (again != program) throw InternalError("the program changed in a round trip");
}

std::string Mutate(std::string_view input, Random& /*random*/) { return MutateBytes(input); }

}  // namespace dpuforge::fuzz
