#include "compiler/codegen/tokens.h"

#include <algorithm>

#include "base/interrupt.h"
#include "dpu/conflicts.h"

namespace dpuforge::compiler {
namespace {

using dpu::kEngineCount;
using dpu::PerEngine;

class TokenInserter {
 public:
  explicit TokenInserter(dpu::Program& program)
      : program_(program), known_after_(program.size()), latest_before_(program.size()) {}

  [[nodiscard]] const PerEngine& latest() const { return latest_; }

  // Makes instruction `index` wait for `needed`. If it ends a pair, `first` waits in its stead.
  void Order(int first, int index, const PerEngine& needed) {
    const int own = dpu::EngineIndex(program_[index].engine());
    PerEngine known = latest_[own] >= 0 ? known_after_[latest_[own]] : PerEngine();
    known[own] = index;
    // The latest first: waiting for it often implies the others.
    std::array<int, kEngineCount> engines = {0, 1, 2, 3};
    std::ranges::stable_sort(engines, std::greater<>(), [&](int engine) { return needed[engine]; });
    for (const int engine : engines) {
      if (needed[engine] <= known[engine]) continue;
      const int signal = LimitLead(needed[engine], engine, own);
      program_[signal].set_signals(program_[signal].signals() | 1U << own);
      program_[first].set_waits(program_[first].waits() | 1U << engine);
      waits_[engine][own].push_back(index);
      known.Merge(known_after_[signal]);
    }
    known_after_[index] = known;
    latest_before_[index] = latest_;
    latest_[own] = index;
  }

 private:
  // Waiting for a later instruction of the same engine is as good. When the counter is about to be
  // full, this picks one after which every further signal finds it half empty.
  [[nodiscard]] int LimitLead(int signal, int from, int to) const {
    const std::vector<int>& waits = waits_[from][to];
    const auto outstanding = waits.end() - std::ranges::upper_bound(waits, signal);
    if (outstanding + 1 < dpu::kMaxTokenLead) return signal;
    return std::max(signal, latest_before_[waits.end()[-dpu::kMaxTokenLead / 2]][from]);
  }

  dpu::Program& program_;
  std::vector<PerEngine> known_after_;    // What has certainly finished once an instruction has.
  std::vector<PerEngine> latest_before_;  // In the stream.
  PerEngine latest_;
  std::array<std::array<std::vector<int>, kEngineCount>, kEngineCount> waits_;  // [from][to]
};

}  // namespace

dpu::Program InsertTokens(dpu::Program program, const dpu::Target& target, Overlap overlap) {
  const std::vector<dpu::Operation> operations = dpu::Resolve(program, target);
  dpu::ConflictTracker tracker(target);
  TokenInserter inserter(program);
  const int last_save =
      static_cast<int>(program.size()) - 2;  // END's masks are fixed, so this one waits for all.
  for (int index = 0; index <= last_save; ++index) {
    CheckInterrupt();
    if (program[index].is_init()) continue;
    const int first = index;
    if (program[index + 1].opcode() == dpu::Opcode::kSave &&
        program[index + 1][dpu::Field::kHpId] == 1) {
      program[index++].set_signals(0);
      program[index].set_waits(0);
    }
    PerEngine conflicts;
    for (int i = first; i <= index; ++i)
      conflicts.Merge(
          tracker.Observe(index, program[i].engine(), dpu::FootprintOf(operations[i], target)));
    inserter.Order(
        first, index,
        overlap == Overlap::kNone || index == last_save ? PerEngine(inserter.latest()) : conflicts);
  }
  return program;
}

}  // namespace dpuforge::compiler
