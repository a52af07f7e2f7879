// Machine code, through every check and then the simulator. The first byte chooses the DPU.
#include <algorithm>

#include "dpu/timing.h"
#include "dpu/token_check.h"
#include "dpu/unseen.h"
#include "runtime/sim/simulator/simulator.h"
#include "tests/fuzz/support.h"

namespace dpuforge::fuzz {
namespace {

constexpr int kRegionBytes = 1 << 16;
constexpr double kMaxCycles = 3000;  // A legal program can take minutes.

void Simulate(const dpu::Program& program, const dpu::Target& target) {
  std::vector<std::vector<int8_t>> bytes(dpu::kRegionCount, std::vector<int8_t>(kRegionBytes));
  dpu::Regions regions;
  regions.fill({kRegionBytes, true});
  simulator::Memory memory;
  std::copy(bytes.begin(), bytes.end(), memory.begin());
  simulator::Simulator(program, target, regions, simulator::Simulator::Tokens::kTrust).Run(memory);
}

}  // namespace

void Read(std::string_view input) {
  if (input.empty()) return;
  const dpu::Target target = dpu::DecodeFingerprint(0x0101000056010200 | (input[0] & 7));
  const dpu::Program program = dpu::Decode(input.substr(1));
  if (dpu::Encode(program) != input.substr(1))
    throw InternalError("the code changed in a round trip");
  double cycles = 0;
  for (const dpu::Operation& operation : dpu::Resolve(program, target))
    cycles += dpu::BusyCycles(operation, target);
  Accepts([&] { (void)dpu::FindUnseen(program, target); });
  Accepts([&] { (void)dpu::Estimate(program, target); });
  Accepts([&] { dpu::CheckTokens(program, target); });
  if (cycles <= kMaxCycles) Simulate(program, target);
}

// Mostly one field, since a bit outside any field ends the reading early.
std::string Mutate(std::string_view input, Random& random) {
  dpu::Program program;
  if (!input.empty() && random() % 4 != 0) Accepts([&] { program = dpu::Decode(input.substr(1)); });
  if (program.empty()) return MutateBytes(input);
  dpu::Instruction& instruction = program[random() % program.size()];
  const auto& fields = instruction.format().fields;
  if (fields.empty()) return MutateBytes(input);
  const dpu::FieldLayout& layout = fields[random() % fields.size()];
  instruction.Set(layout.field,
                  std::clamp<int64_t>(AwkwardNumber(random), layout.min, layout.max()));
  return input[0] + dpu::Encode(program);
}

}  // namespace dpuforge::fuzz
