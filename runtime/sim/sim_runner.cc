#include "runtime/sim/sim_runner.h"

#include <cstring>

#include "runtime/sim/simulator/simulator.h"

namespace dpuforge::runtime {
namespace {

class SimRunner final : public DpuRunner {
 public:
  SimRunner(const DpuSubgraph& subgraph, const kernels::KernelSet* set)
      : subgraph_(subgraph),
        set_(set),
        simulator_(subgraph.Decode(), subgraph.target, subgraph.regions) {
    for (int region = 0; region < dpu::kRegionCount; ++region) {
      const std::span<const int8_t> constants = subgraph.constants[region].as<int8_t>();
      regions_[region].assign(constants.begin(), constants.end());
      regions_[region].resize(subgraph.regions[region].bytes);
      memory_[region] = regions_[region];
    }
  }

  void Run(Inputs inputs, Outputs outputs) override {
    for (int region = 0; region < dpu::kRegionCount; ++region) {
      if (subgraph_.regions[region].writable) simulator::FillWithNoise(memory_[region], ++seed_);
    }
    for (size_t i = 0; const DpuPort& port : subgraph_.inputs) {
      std::memcpy(&memory_[port.region][port.offset], inputs[i++], port.op->output().bytes());
    }
    simulator_.Run(memory_, {.seed = ++seed_, .shuffle_engines = true, .kernels = set_});
    for (size_t i = 0; const DpuPort& port : subgraph_.outputs) {
      std::memcpy(outputs[i++], &memory_[port.region][port.offset], port.op->output().bytes());
    }
  }

 private:
  DpuSubgraph subgraph_;
  const kernels::KernelSet* set_;
  simulator::Simulator simulator_;
  std::array<std::vector<int8_t>, dpu::kRegionCount> regions_;
  simulator::Memory memory_;
  uint64_t seed_ = 0;
};

}  // namespace

std::unique_ptr<DpuRunner> MakeSimRunner(const DpuSubgraph& subgraph,
                                         const kernels::KernelSet* set) {
  return std::make_unique<SimRunner>(subgraph, set);
}

}  // namespace dpuforge::runtime
