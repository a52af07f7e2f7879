#include "runtime/self_test/self_test.h"

#include <set>

#include "dpu/unseen.h"
#include "runtime/self_test/program.h"
#include "runtime/sim/simulator/simulator.h"
#include "tests/support/support.h"

namespace dpuforge::runtime {
namespace {

using dpu::Field;
using dpu::Opcode;

constexpr std::array kSizes = {"B512",  "B800",  "B1024", "B1152",
                               "B1600", "B2304", "B3136", "B4096"};
constexpr const char* kEverything = "0x0101000077010407";

std::string OutputOf(SelfTestProgram program, const dpu::Target& target) {
  simulator::Memory memory;
  for (int i = 0; std::string& bytes : program.contents)
    memory[i++] = {reinterpret_cast<int8_t*>(bytes.data()), bytes.size()};
  simulator::Simulator(program.code, target, program.regions).Run(memory);
  return program.contents[kOutputRegion];
}

std::set<std::string> NotPassed(const char* target) {
  std::set<std::string> names;
  const auto starting = [](const SelfTestResult&) { return true; };
  const auto ended = [&](const SelfTestResult& result) {
    if (result.outcome != "passed") names.insert(result.outcome + " " + result.name);
  };
  RehearseSelfTest(dpu::FindTarget(target), {}, {starting, ended});
  return names;
}

TEST(SelfTest, OwesNothingToLeftoversAndLeavesOutOnlyWhatATargetLacks) {
  EXPECT_THAT(NotPassed(kEverything), testing::IsEmpty());
  for (const char* size : kSizes) {
    std::set<std::string> expected = {"absent conv_third_group", "absent depthwise_leaky"};
    if (dpu::FindTarget(size).group_banks < 8) expected.insert("absent copy_jump_bank");
    EXPECT_EQ(NotPassed(size), expected) << size;
  }
}

// Results that saturate or vanish would pass on a DPU that computes something else.
TEST(SelfTest, ResultsAreVaried) {
  for (const char* name : {"B512", kEverything}) {
    const dpu::Target target = dpu::FindTarget(name);
    const std::set<std::string> absent = NotPassed(name);
    for (const SelfTestCase& test : SelfTestCases(target)) {
      if (absent.contains("absent " + test.name) || test.name.ends_with("constant")) continue;
      const SelfTestProgram program = MakeSelfTestProgram(test, target);
      const std::string output = OutputOf(program, target);
      std::set<char> values;
      for (size_t i = 0; i < output.size(); ++i) {
        if (output[i] != program.contents[kOutputRegion][i]) values.insert(output[i]);
      }
      EXPECT_GE(values.size(), 10) << test.name << " on " << name;
    }
  }
}

// A case with two doubtful forms could not tell which of them a board gets wrong.
TEST(SelfTest, EachFormHasACaseOfItsOwnAndTheRiskiestComeLast) {
  for (const char* name : {"0x0101000077010200", kEverything}) {
    const dpu::Target target = dpu::FindTarget(name);
    std::vector<dpu::Form> order;
    for (const SelfTestCase& test : SelfTestCases(target)) {
      const dpu::FormInfo* info = dpu::FindForm(test.name);
      if (info == nullptr && test.unseen) {
        EXPECT_EQ(order.size(), dpu::kFormCount) << test.name;
        continue;
      }
      const dpu::Unseen unseen = dpu::FindUnseen(MakeSelfTestProgram(test, target).code, target);
      EXPECT_THAT(unseen.addressing, testing::IsEmpty()) << test.name;
      EXPECT_EQ(unseen.forms, dpu::FormSet(info != nullptr ? 1ULL << IndexOf(info->form) : 0))
          << test.name << " on " << name;
      if (info != nullptr) order.push_back(info->form);
    }
    EXPECT_TRUE(std::ranges::is_sorted(order));
  }
}

TEST(SelfTest, UsesEveryValueOfEveryModeField) {
  const struct {
    Opcode opcode;
    Field field;
    std::set<int> values;
  } fields[] = {{Opcode::kLoad, Field::kBroadcast, {0, 7}},
                {Opcode::kLoad, Field::kRegId, {0, 2, 4, 5, 6, 7}},
                {Opcode::kSave, Field::kArgmax, {0, 2, 3}},
                {Opcode::kSave, Field::kConstEn, {0, 1}},
                {Opcode::kSave, Field::kHpId, {0, 1}},
                {Opcode::kConvInit, Field::kActType, {0, 1, 3, 4}},
                {Opcode::kAluInit, Field::kActType, {0, 1, 3, 4}},
                {Opcode::kAluInit, Field::kExecMode, {0, 1, 2, 3, 4, 5, 6, 7, 8}},
                {Opcode::kAlu, Field::kKernelD, {1, 2}},
                {Opcode::kElewInit, Field::kSharePp, {0, 1}},
                {Opcode::kElew, Field::kNum, {1, 2, 3, 4}},
                {Opcode::kElew, Field::kElewType, {0, 1}},
                {Opcode::kElew, Field::kActType, {0, 1}}};
  const dpu::Target target = dpu::FindTarget(kEverything);
  std::map<std::pair<Opcode, Field>, std::set<int>> used;
  for (const SelfTestCase& test : SelfTestCases(target)) {
    for (const dpu::Instruction& in : MakeSelfTestProgram(test, target).code) {
      for (const dpu::FieldLayout& layout : in.format().fields)
        used[{in.opcode(), layout.field}].insert(in[layout.field]);
    }
  }
  for (const auto& f : fields)
    EXPECT_EQ((used[{f.opcode, f.field}]), f.values) << dpu::FieldName(f.field);
}

}  // namespace
}  // namespace dpuforge::runtime
