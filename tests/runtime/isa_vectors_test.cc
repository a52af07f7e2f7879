// Small programs of our own, whose results come from AMD's open instruction simulator
// (github.com/amd/vart) and not from a board.
//
// A file in isa_vectors/ has a `program`, its machine `words`, the seeds that fill its DDR
// `regions`, and the digest `expected` of each region that it writes. Those named mix_* have random
// fields. In bad_programs.json, `reference` says whether AMD's simulator stops too; it ignores
// tokens.
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/text.h"
#include "runtime/sim/simulator/simulator.h"
#include "tests/support/support.h"

namespace dpuforge {
namespace {

using Json = nlohmann::json;

dpu::Program ProgramOf(const Json& vector) {
  return dpu::Assemble(Join(vector["program"].get<std::vector<std::string>>(), "\n"));
}

void CheckVector(const Json& vector) {
  const dpu::Program program = ProgramOf(vector);
  ASSERT_EQ(program.size(), vector["words"].size());
  for (size_t i = 0; i < program.size(); ++i) {
    std::vector<std::string> words;
    for (const uint32_t word : program[i].words()) words.push_back(fmt::format("{:08x}", word));
    ASSERT_EQ(Join(words, " "), vector["words"][i].get<std::string>());
  }
  std::vector<std::pair<bool, const kernels::KernelSet*>> ways = {{false, nullptr},
                                                                  {true, nullptr}};
  for (const auto* const* set = kernels::AvailableSets(); *set != nullptr; ++set)
    ways.emplace_back(true, *set);
  for (const auto& [shuffle, set] : ways) {
    std::array<std::string, dpu::kRegionCount> contents;
    dpu::Regions regions;
    simulator::Memory memory;
    for (const Json& region : vector["regions"]) {
      const int id = region["reg_id"];
      contents[id] = test::SeededBytes(region["size"], region["seed"], region["lo"], region["hi"]);
      regions[id] = {region["size"], true};
      memory[id] = {reinterpret_cast<int8_t*>(contents[id].data()), contents[id].size()};
    }
    std::array<std::string, dpu::kRegionCount> expected;
    std::ranges::transform(contents, expected.begin(), test::Sha256);
    for (const Json& region : vector["expected"])
      expected[region["reg_id"].get<int>()] = region["sha256"];
    simulator::Simulator(program, dpu::FindTarget(vector["fingerprint"]), regions)
        .Run(memory, {.seed = shuffle ? 2U : 1U,
                      .shuffle_engines = shuffle,
                      .zero_spare_lanes = vector["needs_zeroed_spare_lanes"],
                      .kernels = set});
    for (int id = 0; id < dpu::kRegionCount; ++id)
      EXPECT_EQ(test::Sha256(contents[id]), expected[id]) << "region " << id;
  }
}

TEST(IsaVectors, AllMatch) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(TEST_FOLDER "/isa_vectors")) {
    SCOPED_TRACE(entry.path().stem());
    EXPECT_NO_THROW(CheckVector(Json::parse(ReadFile(entry.path()))));
    ++count;
  }
  EXPECT_GT(count, 80);
}

TEST(IsaVectors, EveryBadProgramIsRefusedForItsOwnFault) {
  const Json programs = Json::parse(ReadFile(TEST_FOLDER "/bad_programs.json"));
  EXPECT_GT(programs.size(), 50);
  for (const Json& bad : programs) {
    const auto load = [&](simulator::Simulator::Tokens tokens) {
      simulator::Simulator(ProgramOf(bad), dpu::FindTarget(bad["fingerprint"]),
                           {{{4096, true}, {}, {}, {4096, true}}}, tokens);
    };
    EXPECT_THROW(load(simulator::Simulator::Tokens::kCheck), Error) << bad["name"];
    // So that a token fault cannot hide a missing check, nor the other way round.
    if (bad["reference"] == "stops") {
      EXPECT_THROW(load(simulator::Simulator::Tokens::kTrust), Error) << bad["name"];
    } else {
      EXPECT_NO_THROW(load(simulator::Simulator::Tokens::kTrust)) << bad["name"];
    }
  }
}

}  // namespace
}  // namespace dpuforge
