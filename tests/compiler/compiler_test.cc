#include "compiler/compiler.h"

#include <cstdlib>
#include <numeric>
#include <random>
#include <set>

#include "compiler/codegen/tokens.h"
#include "dpu/token_check.h"
#include "dpu/unseen.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "tests/support/random_fixed_graph.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"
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
constexpr uint64_t kProducts = uint64_t{1} << IndexOf(dpu::Form::kComputedWeights);

// Even seeds start from floats, and odd ones from int8 operators that no float form leads to.
test::RandomNetwork QuantizedNetwork(int seed) {
  if (seed % 2 == 1) return test::MakeRandomFixedNetwork(seed);
  test::RandomNetwork network = test::MakeRandomNetwork(seed);
  network.graph = test::Quantized(network, std::array{0, 0, 0, 2, 12}[seed % 5], seed);
  return network;
}

dpu::Target TargetOf(int seed) { return dpu::FindTarget(kTargets[seed % kTargets.size()]); }

// Of all its DPU subgraphs.
dpu::FormSet FormsOf(const xir::Graph& compiled) {
  dpu::FormSet forms;
  for (const DpuSubgraph& subgraph : DpuSubgraphsOf(compiled)) {
    const dpu::Unseen unseen = dpu::FindUnseen(subgraph.Decode(), subgraph.target);
    EXPECT_THAT(unseen.addressing, testing::IsEmpty());
    forms |= unseen.forms;
  }
  return forms;
}

dpu::FormSet OurForms() {
  dpu::FormSet forms;
  for (const dpu::FormInfo& info : dpu::AllForms()) forms[IndexOf(info.form)] = !info.documented;
  return forms;
}

double CyclesOf(const Result& result) {
  double cycles = 0;
  for (const SubgraphReport& subgraph : result.report.dpu_subgraphs)
    cycles += subgraph.estimate.cycles;
  return cycles;
}

// The plain kernels are the reference. Only a float convolution may differ from them in its last
// bits, so a graph that has one is held to the same kind of kernels.
std::vector<std::string> Expected(const xir::Graph& quantized, const Array& input, bool plain) {
  const auto is_float = [](const xir::Op& op) {
    return IsConvolution(op) && op.attrs().Has(kKeepFloatAttr);
  };
  return test::OutputsOf(quantized, input, "host",
                         plain || std::ranges::none_of(quantized, is_float));
}

class RandomGraphs : public testing::TestWithParam<int> {};

// The simulator checks for races, starts with noise in the banks, and shuffles the engines.
TEST_P(RandomGraphs, SimAndHostEqualThePlainKernels) {
  int programs = 0;
  for (int seed = GetParam(); seed < test::Setting("DPUFORGE_RANDOM_GRAPHS", 400);
       seed += kShards) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const auto [quantized, input] = QuantizedNetwork(seed);
    xir::Graph compiled;
    ASSERT_NO_THROW(compiled = xir::ParseXmodel(
                        xir::SerializeXmodel(Compile(quantized, TargetOf(seed)).graph)));
    const std::vector<std::string> expected = Expected(quantized, input, false);
    ASSERT_TRUE(test::OutputsOf(compiled, input, "host", false, 1 + seed % 3) == expected);
    ASSERT_TRUE(test::OutputsOf(compiled, input, "sim", seed % 7 == 0) ==
                (seed % 7 == 0 ? Expected(quantized, input, true) : expected));
    ASSERT_EQ(FormsOf(compiled) & OurForms(), 0);
    for (const DpuSubgraph& subgraph : DpuSubgraphsOf(compiled)) {
      for (const auto* ports : {&subgraph.inputs, &subgraph.outputs}) {
        for (const DpuPort& port : *ports) ASSERT_EQ(port.op->shape()[0], 1);
      }
      ++programs;
    }
  }
  EXPECT_GT(programs, 0);
}

INSTANTIATE_TEST_SUITE_P(Shards, RandomGraphs, testing::Range(0, kShards));

TEST(Forms, AnyThatABoardConfirmsAreExactAndOnlyGain) {
  std::mt19937_64 random(0);
  dpu::FormSet used;
  for (int seed = 0; seed < test::Setting("DPUFORGE_RANDOM_GRAPHS", 400) / 2; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const auto [quantized, input] = QuantizedNetwork(seed);
    dpu::Target target = TargetOf(seed);
    uint64_t confirmed = random();
    confirmed |= random();                           // Three in four.
    target.confirmed_forms = confirmed & kProducts;  // They give the DPU more to do.
    const double usual = CyclesOf(Compile(quantized, target));
    target.confirmed_forms = confirmed;
    const Result result = Compile(quantized, target);
    const dpu::FormSet forms = FormsOf(result.graph) & OurForms();
    ASSERT_EQ(forms & ~dpu::FormSet(target.confirmed_forms), 0);
    ASSERT_EQ(result.report.confirmed_forms.size(), forms.count());
    ASSERT_LE(CyclesOf(result), usual);
    ASSERT_TRUE(test::OutputsOf(result.graph, input, "sim") == Expected(quantized, input, false));
    used |= forms;
  }
  EXPECT_GE(used.count(), 5);
}

TEST(Forms, ProductsOfActivationsAreExactOnEveryDpuThatHasConfirmedThem) {
  const auto has_product = [](const DpuSubgraph& subgraph) {
    return std::ranges::count(subgraph.ops, "head-matmul-fix", &xir::Op::type) > 0;
  };
  const int wanted = test::Setting("DPUFORGE_RANDOM_GRAPHS", 400) / 18;
  for (int seed = 2, found = 0; found < wanted; seed += 5) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    ASSERT_LT(seed, 100 * wanted) << "too few networks have a product on the DPU";
    const auto [quantized, input] = test::MakeRandomFixedNetwork(seed);
    if (std::ranges::count(quantized, "head-matmul-fix", &xir::Op::type) == 0) continue;
    dpu::Target target = TargetOf(found);
    target.confirmed_forms = kProducts;
    const Result result = Compile(quantized, target, {.serial = seed % 7 == 0});
    if (std::ranges::none_of(DpuSubgraphsOf(result.graph), has_product)) continue;
    ASSERT_EQ(FormsOf(result.graph) & OurForms(), kProducts);
    ASSERT_TRUE(test::OutputsOf(result.graph, input, "sim") == Expected(quantized, input, true));
    ++found;
  }
}

TEST(Forms, WhatNeedsAFaultyOneGoesToTheCpu) {
  int moved = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const auto [quantized, input] = QuantizedNetwork(seed);
    dpu::Target target = dpu::FindTarget(kTargets[seed % 8]);
    const Result usual = Compile(quantized, target);
    target.faulty_forms = FormsOf(usual.graph).to_ullong();
    if (target.faulty_forms == 0) continue;
    const Result result = Compile(seed % 3 == 0 ? usual.graph : quantized, target);
    ASSERT_EQ(FormsOf(result.graph) & dpu::FormSet(target.faulty_forms), 0);
    ASSERT_THAT(result.report.ToText(), testing::HasSubstr("the board did not pass the case"));
    ASSERT_TRUE(test::OutputsOf(result.graph, input, "sim") == Expected(quantized, input, false));
    ++moved;
  }
  EXPECT_GT(moved, 10);
}

TEST(Compile, CompositesAreExactOnEverySize) {
  const auto has_composite = [](const DpuSubgraph& subgraph) {
    return std::ranges::count(subgraph.ops, "ramps-fix", &xir::Op::type) > 0;
  };
  int seed = 1000;
  for (const char* size : {"B512", "B800", "B1024", "B1152", "B1600", "B2304", "B3136", "B4096"}) {
    for (int found = 0; found < 4; ++seed) {
      SCOPED_TRACE(fmt::format("{}, seed {}", size, seed));
      ASSERT_LT(seed, 1200) << "too few networks have a composite on the DPU";
      const auto [quantized, input] = QuantizedNetwork(seed);
      const xir::Graph compiled = Compile(quantized, dpu::FindTarget(size)).graph;
      if (std::ranges::none_of(DpuSubgraphsOf(compiled), has_composite)) continue;
      ASSERT_TRUE(test::OutputsOf(compiled, input, "sim") == Expected(quantized, input, false));
      ++found;
    }
  }
}

TEST(Compile, NaivePlanGivesTheSameResultsWithNoOverlap) {
  for (int seed = 0; seed < 32; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const auto [quantized, input] = QuantizedNetwork(seed);
    const Result result = Compile(quantized, TargetOf(seed), {.serial = true});
    ASSERT_TRUE(test::OutputsOf(result.graph, input, "sim") ==
                test::OutputsOf(quantized, input, "host"));
    for (const SubgraphReport& subgraph : result.report.dpu_subgraphs) {
      const auto& busy = subgraph.estimate.busy_cycles;
      EXPECT_GE(subgraph.estimate.cycles, std::accumulate(busy.begin(), busy.end(), 0.0));
    }
  }
}

// The second target may lack leaky ReLU or argmax, and the model is then partitioned anew.
TEST(Compile, TakesItsOwnOutputForAnotherTarget) {
  int repartitioned = 0;
  for (int seed = 0; seed < 32; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const auto [quantized, input] = QuantizedNetwork(seed);
    const Result first = Compile(quantized, TargetOf(seed));
    const Result second = Compile(xir::ParseXmodel(xir::SerializeXmodel(first.graph)),
                                  dpu::FindTarget(seed % 4 < 2 ? "B1152" : "0x0101000002010407"));
    const xir::Graph compiled = xir::ParseXmodel(xir::SerializeXmodel(second.graph));
    const std::vector<std::string> expected = test::OutputsOf(quantized, input, "host");
    ASSERT_TRUE(test::OutputsOf(compiled, input, "sim") == expected);
    ASSERT_TRUE(test::OutputsOf(compiled, input, "host") == expected);
    repartitioned += second.report.cpu_ops.size() > first.report.cpu_ops.size() ? 1 : 0;
  }
  EXPECT_GT(repartitioned, 0);
}

TEST(Compile, PlacesEveryKindOfInt8Operator) {
  const std::set<std::string> of_cpu = {"attention-softmax-fix", "group-norm-fix", "layer-norm-fix",
                                        "permute-fix"};
  dpu::Target target = dpu::FindTarget("kv260");
  target.confirmed_forms = kProducts;
  std::set<std::string> placed;
  for (int seed = 1; seed < 400; seed += 2) {
    const xir::Graph quantized = QuantizedNetwork(seed).graph;
    for (const xir::Op& op : quantized) {
      if (of_cpu.contains(op.type())) placed.insert(op.type());
    }
    const xir::Graph compiled = Compile(quantized, target, {.serial = true}).graph;
    for (const DpuSubgraph& subgraph : DpuSubgraphsOf(compiled)) {
      for (const xir::Op* op : subgraph.ops) placed.insert(op->type());
    }
  }
  for (const OpDef& def : AllOpDefs()) {
    EXPECT_EQ(def.fixed_point, def.type.ends_with("-fix")) << def.type;
    if (def.fixed_point && def.type != "data-fix") {
      EXPECT_THAT(placed, testing::Contains(def.type));
    }
  }
}

TEST(Compile, SameInputGivesTheSameBytes) {
  for (const int seed : {4, 5}) {
    const auto bytes = [&] {
      return xir::SerializeXmodel(
          Compile(QuantizedNetwork(seed).graph, dpu::FindTarget("kv260")).graph);
    };
    EXPECT_TRUE(bytes() == bytes());
  }
}

int CountOf(std::string_view text, std::string_view word) {
  int count = 0;
  for (size_t at = text.find(word); at != text.npos; at = text.find(word, at + 1)) ++count;
  return count;
}

// test_worked_example.py holds the text itself to the manual.
TEST(Dump, AccountsForEveryLayerAndSaveAndChangesNoByte) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const xir::Graph quantized = QuantizedNetwork(seed).graph;
    const Result plain = Compile(quantized, TargetOf(seed));
    EXPECT_EQ(plain.report.dump, "");
    const auto dump = [&](const char* stage) {
      const Result result = Compile(quantized, TargetOf(seed), {.dump = stage});
      EXPECT_TRUE(result.graph == plain.graph);
      EXPECT_EQ(CountOf(result.report.dump, "subgraph '"), plain.report.dpu_subgraphs.size());
      return result.report.dump;
    };
    const std::string segments = dump("segments");
    EXPECT_EQ(CountOf(segments, ": layer "), CountOf(dump("layers"), "\nlayer "));
    EXPECT_EQ(CountOf(segments, "\nsegment "), CountOf(dump("banks"), "\nsegment "));
    std::string code;
    for (const DpuSubgraph& subgraph : DpuSubgraphsOf(plain.graph))
      code += "\n" + dpu::Disassemble(subgraph.Decode());
    EXPECT_EQ(CountOf(dump("tasks"), "\nSAVE "), CountOf(code, "\nSAVE "));
  }
}

TEST(Dump, ListsTheStagesForAnUnknownOne) {
  EXPECT_THAT([] { CheckOptions({.dump = "bank"}); },
              testing::ThrowsMessage<UsageError>(testing::HasSubstr(
                  "(did you mean 'banks'?); the stages are layers, segments, banks, tasks")));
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

class Libxir : public testing::Test {
  void SetUp() override {
    if (std::string_view(XIR_ORACLE).empty()) GTEST_SKIP() << "AMD's libxir is not installed";
  }
};

TEST_F(Libxir, ReadsOurFilesAndInfersTheSameShapes) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const xir::Graph quantized = QuantizedNetwork(seed).graph;
    ExpectAmdsToolsAccept(quantized);
    ExpectAmdsToolsAccept(Compile(quantized, dpu::FindTarget("kv260")).graph);
  }
}

TEST_F(Libxir, OracleNoticesAWrongShape) {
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
