#include "dpu/token_check.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/interrupt.h"
#include "dpu/conflicts.h"

namespace dpuforge::dpu {
namespace {

// Each instruction carries its own engine's bit in both masks. Two SAVEs that run together on the
// two memory ports share one such pair: the first waits and the second signals.
void CheckOwnBits(const Program& program) {
  bool pair_open = false;
  for (size_t index = 0; index < program.size(); ++index) {
    const Instruction& instruction = program[index];
    const unsigned own = EngineBit(instruction.engine());
    const bool waits = (instruction.waits() & own) != 0;
    const bool signals = (instruction.signals() & own) != 0;
    bool legal = waits && signals;
    if (instruction.opcode() == Opcode::kSave) {
      legal = pair_open ? instruction.waits() == 0 && signals
                        : waits && (signals || instruction.signals() == 0);
      pair_open = !signals;
    } else if (instruction.is_init() || instruction.opcode() == Opcode::kEnd) {
      legal = instruction.waits() == own && instruction.signals() == own &&
              (instruction.is_init() || !pair_open);
    }
    if (!legal) {
      throw Error("{}: it cannot have the token masks {:04b} {:04b}", Where(program, index),
                  instruction.waits(), instruction.signals());
    }
  }
}

void CheckEndIsLast(const Program& program) {
  const auto end = std::ranges::find(program, Opcode::kEnd, &Instruction::opcode);
  if (end == program.end() || end + 1 != program.end()) {
    throw Error("a program has exactly one END, as its last instruction");
  }
}

std::string_view NameOf(int engine) { return EngineName(static_cast<Engine>(engine)); }

// Tracks, for each engine, the latest instructions that are known to happen before it.
class Clocks {
 public:
  TokenReport report;

  const PerEngine& Advance(const Program& program, int index) {
    const Instruction& instruction = program[index];
    const int own = EngineIndex(instruction.engine());
    PerEngine& clock = clocks_[own];
    clock[own] = index;
    for (int other = 0; other < kEngineCount; ++other) {
      if (other == own || (instruction.waits() >> other & 1) == 0) continue;
      std::deque<PerEngine>& tokens = tokens_[other][own];
      if (tokens.empty()) {
        throw Error("{}: it waits for {}, but no signal comes before it", Where(program, index),
                    NameOf(other));
      }
      clock.Merge(tokens.front());
      tokens.pop_front();
    }
    for (int other = 0; other < kEngineCount; ++other) {
      if (other == own || (instruction.signals() >> other & 1) == 0) continue;
      tokens_[own][other].push_back(clock);
      report.max_lead = std::max(report.max_lead, static_cast<int>(tokens_[own][other].size()));
    }
    return clock;
  }

  void CheckFinished(const Program& program) const {
    for (int engine = 0; engine < kEngineCount; ++engine) {
      for (int other = 0; other < kEngineCount; ++other) {
        if (tokens_[engine][other].empty()) continue;
        throw Error("{}: it signals {}, which never waits for it",
                    Where(program, tokens_[engine][other].front()[engine]), NameOf(other));
      }
      const int last = clocks_[engine][engine];
      if (clocks_[EngineIndex(Engine::kSave)][engine] < last) {
        throw Error("{}: no token makes END wait for it", Where(program, last));
      }
    }
  }

 private:
  std::array<PerEngine, kEngineCount> clocks_;
  std::array<std::array<std::deque<PerEngine>, kEngineCount>, kEngineCount> tokens_;  // [from][to]
};

}  // namespace

TokenReport CheckTokens(const Program& program, const Target& target) {
  const std::vector<Operation> operations = Resolve(program, target);
  CheckEndIsLast(program);
  CheckOwnBits(program);
  Clocks clocks;
  ConflictTracker tracker(target);
  for (int index = 0; std::cmp_less(index, program.size()); ++index) {
    CheckInterrupt();
    const PerEngine& known = clocks.Advance(program, index);
    const PerEngine conflicts =
        tracker.Observe(index, program[index].engine(), FootprintOf(operations[index], target));
    for (int engine = 0; engine < kEngineCount; ++engine) {
      if (conflicts[engine] <= known[engine]) continue;
      throw Error("{} races with {}: they touch the same memory, and no token orders them",
                  Where(program, index), Where(program, conflicts[engine]));
    }
  }
  clocks.CheckFinished(program);
  return clocks.report;
}

}  // namespace dpuforge::dpu
