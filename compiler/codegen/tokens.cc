#include "compiler/codegen/tokens.h"

#include <algorithm>

#include "base/interrupt.h"
#include "dpu/conflicts.h"
#include "dpu/forms.h"

namespace dpuforge::compiler {
namespace {

using dpu::kEngineCount;
using dpu::PerEngine;

constexpr int kLoad = dpu::EngineIndex(dpu::Engine::kLoad);
constexpr int kConv = dpu::EngineIndex(dpu::Engine::kConv);
constexpr int kMisc = dpu::EngineIndex(dpu::Engine::kMisc);

class TokenInserter {
 public:
  TokenInserter(dpu::Program& program, const dpu::Target& target)
      : program_(program),
        loads_signal_both_(MayEmit(target, dpu::Form::kLoadTwoSignals)),
        known_after_(program.size()),
        latest_before_(program.size()),
        waiters_(program.size()) {}

  [[nodiscard]] const PerEngine& latest() const { return latest_; }

  // Makes instruction `index` wait for `needed`. If it ends a pair, `first` waits in its stead.
  void Order(int first, int index, PerEngine needed) {
    const int own = dpu::EngineIndex(program_[index].engine());
    PerEngine known = latest_[own] >= 0 ? known_after_[latest_[own]] : PerEngine();
    known[own] = index;
    if (!loads_signal_both_ && (own == kConv || own == kMisc)) AvoidSharedLoad(own, known, needed);
    // The latest first: waiting for it often implies the others.
    std::array<int, kEngineCount> engines = {0, 1, 2, 3};
    std::ranges::stable_sort(engines, std::greater<>(), [&](int engine) { return needed[engine]; });
    for (const int engine : engines) {
      if (needed[engine] <= known[engine]) continue;
      const int signal = LimitLead(needed[engine], engine, own);
      program_[signal].set_signals(program_[signal].signals() | 1U << own);
      program_[first].set_waits(program_[first].waits() | 1U << engine);
      waits_[engine][own].push_back(index);
      if (own == kConv || own == kMisc) waiters_[signal] = index;
      known.Merge(known_after_[signal]);
    }
    known_after_[index] = known;
    latest_before_[index] = latest_;
    latest_[own] = index;
  }

 private:
  // If the LOAD that is needed signals the other computing engine already, a later LOAD will do. If
  // there is none yet, so will the instruction that waits for it.
  void AvoidSharedLoad(int own, const PerEngine& known, PerEngine& needed) const {
    if (needed[kLoad] <= known[kLoad]) return;
    const int other = kConv + kMisc - own;
    const int load = LimitLead(needed[kLoad], kLoad, own);
    for (int later = load; later <= latest_[kLoad]; ++later) {
      if (program_[later].opcode() != dpu::Opcode::kLoad ||
          (program_[later].signals() & 1U << other) != 0)
        continue;
      if (later > load) needed[kLoad] = later;
      return;
    }
    needed[kLoad] = known[kLoad];
    needed[other] = std::max(needed[other], waiters_[load]);
  }

  // Waiting for a later instruction of the same engine is as good. When the counter is about to be
  // full, this picks one after which every further signal finds it half empty.
  [[nodiscard]] int LimitLead(int signal, int from, int to) const {
    const std::vector<int>& waits = waits_[from][to];
    const auto outstanding = waits.end() - std::ranges::upper_bound(waits, signal);
    if (outstanding + 1 < dpu::kMaxTokenLead) return signal;
    return std::max(signal, latest_before_[waits.end()[-dpu::kMaxTokenLead / 2]][from]);
  }

  dpu::Program& program_;
  bool loads_signal_both_;
  std::vector<PerEngine> known_after_;    // What has certainly finished once an instruction has.
  std::vector<PerEngine> latest_before_;  // In the stream.
  std::vector<int> waiters_;              // The CONV, ALU or ELEW that takes a signal.
  PerEngine latest_;
  std::array<std::array<std::vector<int>, kEngineCount>, kEngineCount> waits_;  // [from][to]
};

}  // namespace

dpu::Program InsertTokens(dpu::Program program, const dpu::Target& target, Overlap overlap) {
  const std::vector<dpu::Operation> operations = dpu::Resolve(program, target);
  dpu::ConflictTracker tracker(target);
  TokenInserter inserter(program, target);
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
