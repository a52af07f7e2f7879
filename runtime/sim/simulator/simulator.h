// Executes DPU machine code, bit for bit as AMD's instruction simulator does.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dpu/footprint.h"
#include "dpu/instruction.h"
#include "runtime/kernels/kernel_set.h"
#include "runtime/sim/simulator/engines.h"

namespace dpuforge::simulator {

struct RunOptions {
  uint64_t seed = 1;  // Of the noise, and of the shuffled order.
  // Lets any engine run ahead as far as the tokens allow, instead of going in stream order.
  bool shuffle_engines = false;
  // As AMD's simulator does. What hardware leaves there is unknown, so the default is noise.
  bool zero_spare_lanes = false;
  // Computes most operations, many times faster. The accumulators are then not watched.
  const kernels::KernelSet* kernels = nullptr;
};

struct RunReport {
  int64_t peak_accumulator = 0;  // The hardware's width is not published.
};

// Hardware holds leftovers, so nothing that a program has not written may start as 0.
void FillWithNoise(std::span<int8_t> bytes, uint64_t seed);

class Simulator {
 public:
  enum class Tokens : uint8_t { kCheck, kTrust };

  // Throws Error for an instruction that the target cannot execute, an access outside `regions`
  // or, unless tokens are trusted, a race.
  Simulator(dpu::Program program, const dpu::Target& target, const dpu::Regions& regions,
            Tokens tokens = Tokens::kCheck);

  // `memory` has the sizes of the regions. The banks start as noise.
  RunReport Run(const Memory& memory, const RunOptions& options = {}) const;

 private:
  dpu::Program program_;
  dpu::Target target_;
  dpu::Regions regions_;
  std::vector<dpu::Operation> operations_;
};

}  // namespace dpuforge::simulator
