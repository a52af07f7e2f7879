#include "compiler/codegen/interleave.h"

#include <algorithm>
#include <optional>
#include <queue>

#include "base/interrupt.h"
#include "dpu/timing.h"

namespace dpuforge::compiler {
namespace {

using dpu::Opcode;

template <class T>
using LeastFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

std::span<const dpu::Instruction> InstructionsOf(const TaskGraph& graph, int task) {
  const Range range = graph.tasks[task].instructions;
  return std::span(graph.instructions).subspan(range.begin, range.size());
}

double CyclesOf(std::span<const dpu::Instruction> instructions, const dpu::Target& target) {
  const std::vector<dpu::Operation> operations =
      dpu::Resolve({instructions.begin(), instructions.end()}, target);
  double cycles = 0;
  for (size_t i = 0; i < instructions.size(); ++i) {
    const bool paired =
        instructions[i].opcode() == Opcode::kSave && instructions[i][dpu::Field::kHpId] == 1;
    if (!paired) cycles += dpu::BusyCycles(operations[i], target);
  }
  return cycles;
}

// Runs the tasks on the cycle model.
class Rehearsal {
 public:
  Rehearsal(const TaskGraph& graph, const dpu::Target& target) : waiters_(graph.tasks.size()) {
    for (int task = 0; task < std::ssize(graph.tasks); ++task) {
      const Range needs = graph.tasks[task].needs;
      for (int i = needs.begin; i < needs.end; ++i) waiters_[graph.needs[i]].push_back(task);
      needs_.push_back(needs.size());
      engines_.push_back(dpu::EngineIndex(InstructionsOf(graph, task)[0].engine()));
      cycles_.push_back(CyclesOf(InstructionsOf(graph, task), target));
    }
  }

  // For each task, the cycles of the longest chain of tasks that starts with it.
  [[nodiscard]] std::vector<double> ChainCycles() const {
    std::vector<double> chains = cycles_;
    for (size_t task = chains.size(); task-- > 0;) {
      for (const int waiter : waiters_[task])
        chains[task] = std::max(chains[task], cycles_[task] + chains[waiter]);
    }
    return chains;
  }

  // Of the tasks that are ready, an idle engine takes the most urgent, and of equals the earliest.
  [[nodiscard]] std::vector<int> Run(std::span<const double> urgencies) const {
    std::vector<int> unmet = needs_;
    std::array<LeastFirst<std::pair<double, int>>, dpu::kEngineCount> ready;
    const auto release = [&](int task) { ready[engines_[task]].emplace(-urgencies[task], task); };
    for (int task = 0; task < std::ssize(unmet); ++task) {
      if (unmet[task] == 0) release(task);
    }
    std::vector<int> order;
    LeastFirst<std::pair<double, int>> running;  // By when they end.
    std::array<bool, dpu::kEngineCount> busy = {};
    for (double now = 0;;) {
      CheckInterrupt();
      for (int engine = 0; engine < dpu::kEngineCount; ++engine) {
        if (busy[engine] || ready[engine].empty()) continue;
        busy[engine] = true;
        order.push_back(ready[engine].top().second);
        ready[engine].pop();
        running.emplace(now + cycles_[order.back()], order.back());
      }
      if (running.empty()) return order;
      const auto [end, task] = running.top();
      running.pop();
      now = end;
      busy[engines_[task]] = false;
      for (const int waiter : waiters_[task]) {
        if (--unmet[waiter] == 0) release(waiter);
      }
    }
  }

 private:
  // By task.
  std::vector<std::vector<int>> waiters_;
  std::vector<int> needs_;
  std::vector<int> engines_;
  std::vector<double> cycles_;
};

}  // namespace

std::vector<std::vector<int>> Interleavings(const TaskGraph& graph, const dpu::Target& target) {
  const Rehearsal rehearsal(graph, target);
  const std::vector<double> chains = rehearsal.ChainCycles();
  std::vector<std::vector<int>> orders;
  constexpr unsigned kAll = (1U << dpu::kEngineCount) - 1;
  for (const unsigned engines : {0U, dpu::EngineBit(dpu::Engine::kMisc), kAll}) {
    std::vector<double> urgencies(chains.size());
    for (int task = 0; task < std::ssize(chains); ++task) {
      if ((engines & dpu::EngineBit(InstructionsOf(graph, task)[0].engine())) != 0)
        urgencies[task] = chains[task];
    }
    std::vector<int> order = rehearsal.Run(urgencies);
    if (std::ranges::count(orders, order) == 0) orders.push_back(std::move(order));
  }
  return orders;
}

Stream Linearize(const TaskGraph& graph, std::span<const int> order) {
  // END follows a SAVE, and what comes after the last one is of no use.
  while (!order.empty() && InstructionsOf(graph, order.back())[0].opcode() != Opcode::kSave)
    order = order.first(order.size() - 1);
  Stream stream;
  std::optional<dpu::Instruction> conv_init;
  std::optional<dpu::Instruction> alu_init;
  for (const int task : order) {
    for (const dpu::Instruction& instruction : InstructionsOf(graph, task)) {
      const Opcode opcode = instruction.opcode();
      if (opcode == Opcode::kElew) alu_init.reset();  // The two may share registers.
      if (opcode == Opcode::kConvInit || opcode == Opcode::kAluInit) {
        std::optional<dpu::Instruction>& current =
            opcode == Opcode::kConvInit ? conv_init : alu_init;
        if (current == instruction) continue;
        current = instruction;
      }
      stream.program.push_back(instruction);
      stream.ops.push_back(graph.tasks[task].op);
    }
  }
  stream.program.emplace_back(Opcode::kEnd);
  stream.ops.push_back(stream.ops.empty() ? 0 : stream.ops.back());
  return stream;
}

}  // namespace dpuforge::compiler
