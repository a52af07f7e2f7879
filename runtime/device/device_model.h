// A model's DPU subgraphs on hardware.
#pragma once

#include <bitset>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "op_registry/model/compiled_model.h"
#include "runtime/device/board.h"
#include "runtime/dpu_runner.h"

namespace dpuforge::runtime {

// Code and weights are uploaded once. A region that holds an input or output belongs to one frame
// in flight, and any other is scratch, which all subgraphs share on one core.
class DeviceModel {
 public:
  // The subgraphs must outlive it. Throws Error if one is for another DPU or is damaged, or if
  // there is no memory. `path` is for messages.
  DeviceModel(std::shared_ptr<Board> board, std::span<const DpuSubgraph> subgraphs,
              const std::string& path, std::chrono::milliseconds timeout);

  [[nodiscard]] const Board& board() const { return *board_; }

  // With buffers for one frame. It must not outlive the model.
  [[nodiscard]] std::unique_ptr<DpuRunner> MakeRunner(size_t subgraph) const;

 private:
  class Runner;
  using RegionSet = std::bitset<dpu::kRegionCount>;

  struct Loaded {
    const DpuSubgraph* subgraph;
    CoreMask cores;
    CheckedCode code = {};
    RegionBuffers constants = {};
    RegionSet has_ports = {};
    RegionSet is_saved_to = {};
  };

  [[nodiscard]] Loaded Load(const DpuSubgraph& subgraph, const dpu::Program& program) const;
  void AllocateScratch();

  std::shared_ptr<Board> board_;
  std::chrono::milliseconds timeout_;
  std::vector<Loaded> loaded_;
  std::vector<RegionBuffers> scratch_;  // By core.
};

}  // namespace dpuforge::runtime
