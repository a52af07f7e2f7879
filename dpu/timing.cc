#include "dpu/timing.h"

#include "base/overloaded.h"
#include "dpu/timeline.h"

namespace dpuforge::dpu {

double BusyCycles(const Operation& operation, const Target& target) {
  return std::visit(
      Overloaded{[](std::monostate) { return 0.0; },
                 [&](const Transfer& t) {
                   return TransferCycles(t.length, t.channels, t.ddr_step <= t.channels, target);
                 },
                 [](const Conv& conv) {
                   const Window& w = conv.window;
                   return ComputeCycles(w.length, w.words, w.kernel_h * w.kernel_w);
                 },
                 [](const Alu& alu) {
                   const Window& w = alu.window;
                   return ComputeCycles(
                       w.length, w.words,
                       std::max<double>(w.kernel_h * w.kernel_w * alu.kernel_depth, kMinAluTaps));
                 },
                 [](const Elew& elew) {
                   return ComputeCycles(elew.length, elew.words,
                                        static_cast<double>(elew.operands.size()));
                 }},
      operation);
}

int64_t DdrBytes(const Operation& operation) {
  if (const auto* load = std::get_if<Load>(&operation))
    return int64_t{load->length} * load->channels;
  const auto* save = std::get_if<Save>(&operation);
  return save != nullptr ? int64_t{save->length} * save->bytes_per_pixel() : 0;
}

Usage& Usage::operator+=(const Usage& other) {
  cycles += other.cycles;
  for (int engine = 0; engine < kEngineCount; ++engine)
    busy_cycles[engine] += other.busy_cycles[engine];
  loaded_bytes += other.loaded_bytes;
  saved_bytes += other.saved_bytes;
  return *this;
}

std::vector<Usage> EstimateInstructions(const Program& program, const Target& target) {
  const std::vector<Operation> operations = Resolve(program, target);
  std::vector<Usage> usages(program.size());
  Timeline timeline;
  double latest_end = 0;
  for (size_t index = 0; index < program.size(); ++index) {
    const Engine engine = program[index].engine();
    const auto [start, end] = timeline.Run(program, index, BusyCycles(operations[index], target));
    Usage& usage = usages[index];
    usage.cycles = std::max(0.0, end - latest_end);
    usage.busy_cycles[EngineIndex(engine)] = end - start;
    (engine == Engine::kSave ? usage.saved_bytes : usage.loaded_bytes) =
        DdrBytes(operations[index]);
    latest_end = std::max(latest_end, end);
  }
  return usages;
}

Usage Estimate(const Program& program, const Target& target) {
  Usage total;
  for (const Usage& usage : EstimateInstructions(program, target)) total += usage;
  return total;
}

}  // namespace dpuforge::dpu
