#include "runtime/sim/simulator/simulator.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <optional>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/vectorised.h"
#include "dpu/token_check.h"
#include "runtime/sim/simulator/vector_engines.h"

namespace dpuforge::simulator {
namespace {

using dpu::kEngineCount;

// An order that the tokens allow. One ranking of the engines holds for a long stretch, so that
// some run far ahead and others lag; that is what exposes a missing token.
std::vector<size_t> ShuffledOrder(const dpu::Program& program, uint64_t seed) {
  std::array<std::deque<size_t>, kEngineCount> queues;
  for (size_t i = 0; i < program.size(); ++i)
    queues[dpu::EngineIndex(program[i].engine())].push_back(i);
  std::array<std::array<int, kEngineCount>, kEngineCount> tokens = {};  // [from][to]
  const auto can_start = [&](int engine) {
    if (queues[engine].empty()) return false;
    const unsigned waits = program[queues[engine].front()].waits();
    for (int other = 0; other < kEngineCount; ++other) {
      if (other != engine && (waits >> other & 1) != 0 && tokens[other][engine] == 0) return false;
    }
    return true;
  };

  constexpr int kMeanStretch = 64;
  std::mt19937_64 random(seed);
  std::array<int, kEngineCount> ranking = {0, 1, 2, 3};
  std::vector<size_t> order;
  while (order.size() < program.size()) {
    if (order.empty() || random() % kMeanStretch == 0) std::ranges::shuffle(ranking, random);
    const auto* const engine = std::ranges::find_if(ranking, can_start);
    if (engine == ranking.end()) throw Error("the program hangs: every engine waits for a token");
    const dpu::Instruction& instruction = program[order.emplace_back(queues[*engine].front())];
    queues[*engine].pop_front();
    for (int other = 0; other < kEngineCount; ++other) {
      tokens[other][*engine] -= static_cast<int>(instruction.waits() >> other & 1);
      tokens[*engine][other] += static_cast<int>(instruction.signals() >> other & 1);
    }
    if (instruction.opcode() == dpu::Opcode::kEnd) break;  // The host takes the results now.
  }
  return order;
}

// SplitMix64's mixing of a counter, which needs no earlier value and so vectorises.
DPUFORGE_VECTORISED void FillWords(int8_t* bytes, size_t words, uint64_t counter) {
  for (size_t i = 0; i < words; ++i) {
    uint64_t noise = counter += 0x9e3779b97f4a7c15;
    noise = (noise ^ noise >> 30) * 0xbf58476d1ce4e5b9;
    noise = (noise ^ noise >> 27) * 0x94d049bb133111eb;
    noise ^= noise >> 31;
    std::memcpy(bytes + i * sizeof(noise), &noise, sizeof(noise));
  }
}

}  // namespace

void FillWithNoise(std::span<int8_t> bytes, uint64_t seed) {
  std::array<int8_t, sizeof(uint64_t)> last = {};
  FillWords(last.data(), 1, ~seed);
  FillWords(bytes.data(), bytes.size() / last.size(), seed);
  const size_t rest = bytes.size() % last.size();
  std::copy_n(last.begin(), rest, bytes.last(rest).begin());
}

Simulator::Simulator(dpu::Program program, const dpu::Target& target, const dpu::Regions& regions,
                     Tokens tokens)
    : program_(std::move(program)),
      target_(target),
      regions_(regions),
      operations_(dpu::Resolve(program_, target)) {
  dpu::CheckDdrBounds(program_, target, regions);
  if (tokens == Tokens::kCheck) dpu::CheckTokens(program_, target);
}

RunReport Simulator::Run(const Memory& memory, const RunOptions& options) const {
  for (int region = 0; region < dpu::kRegionCount; ++region) {
    if (std::cmp_less(memory[region].size(), regions_[region].bytes)) {
      throw Error("region {} needs {} bytes but has {}", region, regions_[region].bytes,
                  memory[region].size());
    }
  }
  std::vector<size_t> order(program_.size());
  std::iota(order.begin(), order.end(), 0);
  if (options.shuffle_engines) order = ShuffledOrder(program_, options.seed);

  Banks banks(target_);
  FillWithNoise(banks.bytes(), options.seed);
  const auto spare_lanes =
      static_cast<int8_t>(options.zero_spare_lanes ? 0 : banks.bytes()[0] | 0x41);
  Engines engines(target_, banks, memory, spare_lanes);
  std::optional<VectorEngines> quick;
  if (options.kernels != nullptr)
    quick.emplace(*options.kernels, target_, banks, memory, spare_lanes);
  for (const size_t index : order) {
    CheckInterrupt();
    try {
      if (!quick || !std::visit(*quick, operations_[index]))
        std::visit(engines, operations_[index]);
    } catch (const Error& error) {
      throw Error("{}: {}", dpu::Where(program_, index), error.what());
    }
  }
  return {engines.peak_accumulator()};
}

}  // namespace dpuforge::simulator
