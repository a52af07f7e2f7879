#include <random>

#include "base/file.h"
#include "dpu/arithmetic.h"
#include "dpu/token_check.h"
#include "runtime/sim/simulator/simulator.h"
#include "tests/support/support.h"

namespace dpuforge::dpu {
namespace {

using enum Field;

TEST(Target, DecodesAllEightSizes) {
  const struct {
    const char* name;
    uint64_t fingerprint;
    int group_banks, lanes, alu_rows, bias_bank;
  } sizes[] = {
      {"B512", 0x0101000056010200, 4, 8, 2, 17},   {"B800", 0x0101000056010201, 4, 10, 2, 19},
      {"B1024", 0x0101000056010402, 8, 8, 4, 25},  {"B1152", 0x0101000056010203, 4, 12, 2, 21},
      {"B1600", 0x0101000056010404, 8, 10, 4, 27}, {"B2304", 0x0101000056010405, 8, 12, 4, 29},
      {"B3136", 0x0101000056010406, 8, 14, 4, 31}, {"B4096", 0x0101000056010407, 8, 16, 4, 33}};
  for (const auto& size : sizes) {
    const Target target = DecodeFingerprint(size.fingerprint);
    EXPECT_EQ(target.name(), std::string("DPUCZDX8G_ISA1_") + size.name);
    EXPECT_EQ(std::tuple(target.group_banks, target.lanes, target.alu_rows, target.bias_bank()),
              std::tuple(size.group_banks, size.lanes, size.alu_rows, size.bias_bank));
    EXPECT_EQ(FindTarget(size.name).fingerprint, size.fingerprint);
  }
}

TEST(Target, IsFoundByEveryKindOfName) {
  const test::TempFolder folder;
  WriteFileAtomically(folder / "arch.json",
                      "\xEF\xBB\xBF{\"fingerprint\": \"0x101000016010406\"}\r\n");
  EXPECT_EQ(FindTarget("KV260").fingerprint, 0x0101000056010407);
  EXPECT_EQ(FindTarget("pynq").fingerprint, 0x0101000016010407);
  EXPECT_EQ(FindTarget("kv260-smartcam").fingerprint, 0x0101000016010406);
  const Target custom = FindTarget(folder / "arch.json");
  EXPECT_EQ(custom.name(), "DPUCZDX8G_ISA1_B3136_0101000016010406");
  EXPECT_FALSE(custom.save_argmax);
  EXPECT_EQ(FindTarget(custom.name()).fingerprint, custom.fingerprint);
  EXPECT_ERROR(FindTarget("0x1000020f6014407"), "ISA0");
  EXPECT_ERROR(FindTarget("DPUCVDX8G_ISA3_C32B6"), "not a DPUCZDX8G");
  EXPECT_ERROR(FindTarget("kv26"), "did you mean 'kv260'");
}

TEST(Target, ObeysOrRefusesAllThatItIsTold) {
  // A B4096 has 8 banks in a group, so a parallelism of 2 still allows a `stride_out` of 4.
  EXPECT_EQ(FindTarget("0x0101000556010407").fingerprint, 0x0101000556010407);
  for (const char* limited : {"0x0101000256010407", "0x0101000C56010407", "0x0101000156010200"})
    EXPECT_ERROR(FindTarget(limited), "bits 35:32");
  for (const char* unknown : {"0x0101001056010407", "0x010100005E010407", "0x0101000056010417"})
    EXPECT_ERROR(FindTarget(unknown), "unknown meaning");
  EXPECT_ERROR(FindTarget("DPUCZDX8G_ISA1_B512_0101000016010407"), "another size");
  const test::TempFolder folder;
  const auto read = [&](std::string_view text) {
    WriteFileAtomically(folder / "arch.json", text);
    return FindTarget(folder / "arch.json").fingerprint;
  };
  EXPECT_EQ(read(R"({"fingerprint": "0x101000016010407", "target": "B4096"})"), 0x101000016010407);
  EXPECT_ERROR(read(R"({"fingerprint": "0x101000016010407", "target": "B512"})"), "two DPUs");
  EXPECT_ERROR(read(R"({"fingerprint": 7, "target": "B512"})"), "in quotes");
}

TEST(Requantize, RoundsTiesUpThenSaturates) {
  const struct {
    const char* name;
    int64_t value;
    int shift;
    Activation activation;
    int expected;
  } cases[] = {{"2.5 goes up, not to even", 10, 2, Activation::kNone, 3},
               {"-2.5 goes up, not away from zero", -10, 2, Activation::kNone, -2},
               {"127.5 saturates after rounding", 510, 2, Activation::kNone, 127},
               {"shift 0 still saturates", -129, 0, Activation::kNone, -128},
               {"a huge left shift does not overflow", -1, -200, Activation::kNone, -128},
               {"a huge right shift leaves 0", -5, 200, Activation::kNone, 0},
               {"the slope comes before the rounding", -19, 2, Activation::kLeakyRelu, 0},
               {"the slope is 26/256, not 0.1", -1000, 0, Activation::kLeakyRelu, -102},
               {"ReLU6 stops at 96", 120, 0, Activation::kRelu6, 96}};
  for (const auto& c : cases)
    EXPECT_EQ(Requantize(c.value, c.shift, c.activation), c.expected) << c.name;
}

TEST(Quantize, DoesNotMisroundJustBelowATie) {
  EXPECT_EQ(Quantize(0.49999997F, 1), 0);
  EXPECT_EQ(Quantize(-0.50000006F, 1), -1);
  EXPECT_EQ(Quantize(-0.5, 1), 0);
  EXPECT_EQ(Quantize(0.375, 4), 2);
  EXPECT_EQ(Quantize(-INFINITY, 1), -128);
}

TEST(PoolReciprocal, MatchesAmdsOperator) {
  const struct {
    int h, w, multiplier, shift;
  } cases[] = {{2, 2, 1, 2},    {3, 3, 7, 6},     {2, 3, 85, 9},    {3, 6, 57, 10},  {7, 7, 21, 10},
               {9, 9, 101, 13}, {10, 10, 41, 12}, {13, 13, 97, 14}, {28, 28, 21, 14}};
  for (const auto& c : cases) {
    const Reciprocal found = PoolReciprocal(c.h, c.w);
    EXPECT_EQ(std::pair(found.multiplier, found.shift), std::pair(c.multiplier, c.shift))
        << c.h << "x" << c.w;
  }
}

TEST(Instruction, RefusesAValueThatDoesNotFit) {
  EXPECT_EQ(Instruction(Opcode::kLoad, {{kLength, 1024}})[kLength], 1024);
  EXPECT_ERROR(Instruction(Opcode::kLoad, {{kLength, 1025}}), "length of LOAD is 1025");
  EXPECT_ERROR(Instruction(Opcode::kLoad, {{kLength, 0}}), "holds 1 to 1024");
}

TEST(Instruction, RandomFieldsSurviveBothExternalForms) {
  std::mt19937 random(1);
  Program program;
  for (int round = 0; round < 50; ++round) {
    for (const Format& format : Formats()) {
      Instruction& instruction = program.emplace_back(format.opcode);
      std::vector<int> values;
      for (const FieldLayout& f : format.fields)
        instruction.Set(f.field,
                        values.emplace_back(f.min + static_cast<int>(random() & f.mask())));
      instruction.set_waits(random() % 16);
      for (size_t i = 0; i < values.size(); ++i)
        ASSERT_EQ(instruction[format.fields[i].field], values[i]) << "fields overlap";
    }
  }
  EXPECT_TRUE(Decode(Encode(program)) == program);
  EXPECT_TRUE(Assemble(Disassemble(program)) == program);
}

TEST(Instruction, DamagedMachineCodeIsRefused) {
  EXPECT_EQ(Encode(Assemble("# comment\r\n\r\nEND 0010,0010\r\n")), std::string("\0\0\x20\x72", 4));
  EXPECT_ERROR(Decode(std::string("\0\0\x20\x32", 4)), "no opcode 3");
  EXPECT_ERROR(Decode(std::string("\1\0\x20\x72", 4)), "belong to no field");
  EXPECT_ERROR(Decode(std::string(8, '\0')), "ends inside an instruction");
}

// Copies four bytes from region 0 to region 1 through one bank word.
Program Copy(bool with_token, int saved_channels = 4) {
  Program program = {Instruction(Opcode::kLoad, {{kChannel, 4}, {kJumpRead, 4}}),
                     Instruction(Opcode::kSave, {{kChannel, saved_channels}, {kRegId, 1}}),
                     Instruction(Opcode::kEnd)};
  if (with_token) {
    program[0].set_signals(0b0011);
    program[1].set_waits(0b0011);
  }
  return program;
}

std::vector<int8_t> RunCopy(const Program& program, const simulator::RunOptions& options) {
  std::vector<int8_t> source = {1, 2, 3, 4};
  std::vector<int8_t> result(8);
  simulator::Simulator(program, FindTarget("B512"), {{{4, false}, {8, true}}},
                       simulator::Simulator::Tokens::kTrust)
      .Run({source, result}, options);
  return result;
}

TEST(Simulator, ShuffledOrderExposesAMissingTokenThatStreamOrderHides) {
  const std::vector<int8_t> expected = {1, 2, 3, 4, 0, 0, 0, 0};
  EXPECT_EQ(RunCopy(Copy(false), {}), expected);
  int wrong = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(RunCopy(Copy(true), {.seed = seed, .shuffle_engines = true}), expected);
    wrong += RunCopy(Copy(false), {.seed = seed, .shuffle_engines = true}) != expected ? 1 : 0;
  }
  EXPECT_GT(wrong, 0);
  EXPECT_ERROR(CheckTokens(Copy(false), FindTarget("B512")),
               "instruction 1 (SAVE) races with instruction 0 (LOAD)");
}

TEST(Simulator, SpareLanesHoldNoise) { EXPECT_NE(RunCopy(Copy(true, 8), {})[7], 0); }

TEST(Simulator, ChecksBoundsToTheByte) {
  EXPECT_ERROR(RunCopy(Copy(true, 9), {}), "reaches byte 8 of region 1");
  Program program = Copy(true);
  program[1].Set(kRegId, 0);
  EXPECT_ERROR(RunCopy(program, {}), "holds constants");
}

}  // namespace
}  // namespace dpuforge::dpu
