#include "dpu/timeline.h"

#include "base/error.h"
#include "dpu/timing.h"

namespace dpuforge::dpu {

Timeline::Interval Timeline::Run(const Program& program, size_t index, double busy_cycles) {
  const Instruction& instruction = program[index];
  const int own = EngineIndex(instruction.engine());
  EngineState& engine = engines_[own];
  if (std::ssize(engine.starts) == kQueueDepth) {
    fetched_ = std::max(fetched_, engine.starts.front());
    engine.starts.pop_front();
  }
  fetched_ += static_cast<double>(instruction.words().size());

  // The second SAVE of a pair does not wait for its own engine.
  const bool joins = (instruction.waits() >> own & 1) == 0 && !engine.starts.empty();
  double start = std::max(fetched_, joins ? engine.starts.back() : engine.idle);
  for (int other = 0; other < kEngineCount; ++other) {
    if (other == own || (instruction.waits() >> other & 1) == 0) continue;
    std::deque<double>& tokens = engine.tokens[other];
    if (tokens.empty())
      throw Error("{}: it waits, but no signal comes before it", Where(program, index));
    start = std::max(start, tokens.front());
    tokens.pop_front();
  }
  const Interval interval = {std::max(start, engine.idle),
                             std::max(start + busy_cycles, engine.idle)};
  engine.starts.push_back(start);
  engine.idle = interval.end;
  for (int other = 0; other < kEngineCount; ++other) {
    if (other != own && (instruction.signals() >> other & 1) != 0)
      engines_[other].tokens[own].push_back(interval.end);
  }
  return interval;
}

}  // namespace dpuforge::dpu
