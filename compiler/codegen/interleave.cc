#include "compiler/codegen/interleave.h"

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

}  // namespace

std::vector<int> Interleave(const TaskGraph& graph, const dpu::Target& target) {
  const int count = static_cast<int>(graph.tasks.size());
  std::vector<std::vector<int>> waiters(count);
  std::vector<int> unmet(count);
  std::array<LeastFirst<int>, dpu::kEngineCount> ready;
  const auto engine_of = [&](int task) {
    return dpu::EngineIndex(InstructionsOf(graph, task)[0].engine());
  };
  for (int task = 0; task < count; ++task) {
    const Range needs = graph.tasks[task].needs;
    for (int i = needs.begin; i < needs.end; ++i) waiters[graph.needs[i]].push_back(task);
    unmet[task] = needs.size();
    if (needs.empty()) ready[engine_of(task)].push(task);
  }

  std::vector<int> order;
  LeastFirst<std::pair<double, int>> running;  // By when they end.
  std::array<bool, dpu::kEngineCount> busy = {};
  for (double now = 0;;) {
    CheckInterrupt();
    for (int engine = 0; engine < dpu::kEngineCount; ++engine) {
      if (busy[engine] || ready[engine].empty()) continue;
      busy[engine] = true;
      order.push_back(ready[engine].top());
      ready[engine].pop();
      running.emplace(now + CyclesOf(InstructionsOf(graph, order.back()), target), order.back());
    }
    if (running.empty()) return order;
    const auto [end, task] = running.top();
    running.pop();
    now = end;
    busy[engine_of(task)] = false;
    for (const int waiter : waiters[task]) {
      if (--unmet[waiter] == 0) ready[engine_of(waiter)].push(waiter);
    }
  }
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
