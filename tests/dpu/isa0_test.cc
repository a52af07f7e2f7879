#include "dpu/isa0.h"

#include "dpu/operation.h"
#include "tests/support/support.h"

namespace dpuforge::dpu {
namespace {

using enum Field;
using enum Opcode;

Program Translated(const Program& old) {
  return TranslateIsa0(Encode(old), TargetOfSubgraph(0x01000020F6014407, ""));
}

TEST(Isa0, AnAverageGetsTheReciprocalThatWasBuiltIn) {
  Instruction init(kPoolInit, {{kPoolType, 1},
                               {kKernelH, 3},
                               {kKernelW, 3},
                               {kStrideW, 2},
                               {kShiftCut, kPoolShift.Encode(0)}});
  init.set_waits(init.waits() | EngineBit(Engine::kLoad));
  const Program program =
      Translated({init, Instruction(kPool, {{kLength, 5}}), Instruction(kPool, {{kPadTop, 1}})});
  ASSERT_EQ(program.size(), 4);
  EXPECT_EQ(program[0].waits(), init.waits());
  EXPECT_EQ(program[2].waits(), EngineBit(Engine::kMisc));  // A token is taken only once.
  const std::string text = Disassemble(program);
  EXPECT_THAT(text, testing::HasSubstr("multi_factor 7"));  // A ninth is 7/64.
  EXPECT_THAT(text, testing::HasSubstr("exec_mode 2"));
  EXPECT_EQ(kPoolShift.Decode(program[0][kShiftCut]), 6);
  EXPECT_EQ(program[0][kStrideW], 2);
}

TEST(Isa0, RefusesWhatItDoesNotHave) {
  EXPECT_ERROR(Translated({Instruction(kDptwise)}), "before its INIT");
  EXPECT_ERROR(Translated({Instruction(kAlu)}), "opcode");
}

TEST(Isa0, AnotherFamilyIsNamed) {
  EXPECT_ERROR(TargetOfSubgraph(0x0603000B56011861, "DPUCVDX8G_ISA3_C32B6"), "DPUCVDX8G");
}

}  // namespace
}  // namespace dpuforge::dpu
