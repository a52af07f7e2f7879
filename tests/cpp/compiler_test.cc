#include "compiler/compiler.h"

#include <cstdlib>

#include "compiler/tokens.h"
#include "dpu/token_check.h"
#include "op_registry/compiled_model.h"
#include "tests/cpp/support/random_graph.h"
#include "tests/cpp/support/support.h"
#include "xir/xmodel.h"

namespace dpuforge::compiler {
namespace {

using dpu::Field;
using dpu::Instruction;
using dpu::Opcode;

// The eight sizes; then without leaky ReLU, with three feature groups, and the smallest there is.
constexpr std::array kTargets = {"B512",
                                 "B800",
                                 "B1024",
                                 "B1152",
                                 "B1600",
                                 "B2304",
                                 "B3136",
                                 "B4096",
                                 "0x0101000002010407",
                                 "0x0101000057010305",
                                 "0x010100005601010b"};
constexpr int kShards = 8;

class RandomGraphs : public testing::TestWithParam<int> {};

TEST_P(RandomGraphs, SimAndHostEqualThePlainKernels) {
  int programs = 0;
  for (int seed = GetParam(); seed < test::Setting("DPUFORGE_RANDOM_GRAPHS", 320);
       seed += kShards) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const test::RandomNetwork network = test::MakeRandomNetwork(seed);
    const xir::Graph quantized =
        test::Quantized(network, std::array{0, 0, 0, 2, 12}[seed % 5], seed);
    const Result result = Compile(quantized, dpu::FindTarget(kTargets[seed % kTargets.size()]));
    const xir::Graph compiled = xir::ParseXmodel(xir::SerializeXmodel(result.graph));
    const std::vector<std::string> expected =
        test::OutputsOf(quantized, network.input, "host", true);
    ASSERT_TRUE(test::OutputsOf(compiled, network.input, "host", false, 1 + seed % 3) == expected);
    ASSERT_TRUE(test::OutputsOf(compiled, network.input, "sim") == expected);
    programs += static_cast<int>(result.report.dpu_subgraphs.size());
  }
  EXPECT_GT(programs, 0);
}

INSTANTIATE_TEST_SUITE_P(Shards, RandomGraphs, testing::Range(0, kShards));

TEST(Compile, NaivePlanGivesTheSameResults) {
  for (int seed = 0; seed < 24; ++seed) {
    const test::RandomNetwork network = test::MakeRandomNetwork(seed);
    const xir::Graph quantized = test::Quantized(network);
    const xir::Graph compiled =
        Compile(quantized, dpu::FindTarget(kTargets[seed % kTargets.size()]), {.serial = true})
            .graph;
    ASSERT_TRUE(test::OutputsOf(compiled, network.input, "sim") ==
                test::OutputsOf(quantized, network.input, "host"))
        << seed;
  }
}

TEST(Compile, SameInputGivesTheSameBytes) {
  const auto bytes = [] {
    return xir::SerializeXmodel(
        Compile(test::Quantized(test::MakeRandomNetwork(5)), dpu::FindTarget("kv260")).graph);
  };
  EXPECT_TRUE(bytes() == bytes());
}

TEST(Compile, RefusesAFloatModel) {
  EXPECT_ERROR(Compile(test::MakeRandomNetwork(1).graph, dpu::FindTarget("kv260")),
               "quantize it first");
}

// With 2,048 one-word buffers in a ring, "space is free" signals would lead by as many.
TEST(Tokens, LeadStaysWithinWhatAmdsCodeHas) {
  const dpu::Target target = dpu::FindTarget("B512");
  dpu::Program program;
  for (int i = 0; i < 5000; ++i) {
    program.push_back(Instruction(Opcode::kLoad, {{Field::kBankAddr, i % dpu::kBankWords}}));
    program.push_back(
        Instruction(Opcode::kSave, {{Field::kBankAddr, i % dpu::kBankWords}, {Field::kRegId, 1}}));
  }
  program.emplace_back(Opcode::kEnd);
  const int lead = dpu::CheckTokens(InsertTokens(program, target), target).max_lead;
  EXPECT_LE(lead, dpu::kMaxTokenLead);
  EXPECT_GT(lead, dpu::kMaxTokenLead / 2);
}

void ExpectAmdsToolsAccept(const xir::Graph& graph) {
  const test::TempFolder folder;
  const std::string path = folder / "model.xmodel";
  xir::SaveXmodel(graph, path);
  for (const char* tool : {XIR_ORACLE, "xir subgraph", "xir dump_txt", "xir dump_reg"}) {
    // NOLINTNEXTLINE(bugprone-command-processor): the tools are the oracle.
    EXPECT_EQ(std::system(
                  fmt::format("{0} {1} >{1}.log 2>&1 || ! tail -n 20 {1}.log", tool, path).c_str()),
              0)
        << tool;
  }
}

TEST(Libxir, ReadsOurFilesAndInfersTheSameShapes) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const xir::Graph quantized = test::Quantized(test::MakeRandomNetwork(seed));
    ExpectAmdsToolsAccept(quantized);
    ExpectAmdsToolsAccept(Compile(quantized, dpu::FindTarget("kv260")).graph);
  }
}

TEST(Libxir, OracleNoticesAWrongShape) {
  xir::Graph graph = test::MakeRandomNetwork(1).graph;
  ++graph.ops().back()->output().shape[0];
  const test::TempFolder folder;
  xir::SaveXmodel(graph, folder / "model.xmodel");
  // NOLINTNEXTLINE(bugprone-command-processor): the tool is the oracle.
  EXPECT_NE(std::system(
                fmt::format("{} {} >/dev/null 2>&1", XIR_ORACLE, folder / "model.xmodel").c_str()),
            0);
}

}  // namespace
}  // namespace dpuforge::compiler
