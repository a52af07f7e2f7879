// Reads the DPU subgraphs of a compiled xmodel, ours or AMD's.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "dpu/footprint.h"
#include "dpu/instruction.h"
#include "dpu/target.h"
#include "op_registry/window.h"
#include "xir/graph.h"

namespace dpuforge {

// A dense int8 tensor that the host hands over or takes back.
struct DpuPort {
  const xir::Op* op;  // Its tensor has the name that users see.
  int region;
  int64_t offset;
};

struct DpuSubgraph {
  std::string name;
  dpu::Target target;
  xir::Bytes code;
  dpu::Regions regions;
  std::array<xir::Bytes, dpu::kRegionCount> constants;  // The contents of the constant regions.
  std::vector<const xir::Op*> ops;                      // In graph order.
  std::vector<DpuPort> inputs;                          // The ops outside that it reads.
  std::vector<DpuPort> outputs;

  // In ISA1, whichever instruction set the code has.
  [[nodiscard]] dpu::Program Decode() const;
};

[[nodiscard]] bool IsCompiled(const xir::Graph& graph);

// In an order in which they can run. Throws Error if an attribute is missing, or a tensor lies
// outside its region.
[[nodiscard]] std::vector<DpuSubgraph> DpuSubgraphsOf(const xir::Graph& graph);

// Gives the `const-fix` ops of DPU subgraphs their bytes back from the constant regions, and undoes
// the ways in which they are rewritten there.
void RecoverConstants(xir::Graph& graph);

// In a constant region the taps of a transposed convolution are grouped by phase, so that each
// phase's kernel is contiguous. Returns the kernel's tap indices in that order.
[[nodiscard]] std::vector<int> StoredTapOrder(const Window& window);

// Our compiler stores the kernels of each weight bank side by side: those of the output channels 0,
// `banks`, 2 x `banks` and so on come first. This attribute of their tensor holds `banks`.
inline constexpr std::string_view kKernelBanksAttr = "kernel_banks";

// Which of the `kernels` that are stored in that way is the one of an output channel.
[[nodiscard]] int64_t StoredKernelIndex(int64_t channel, int64_t kernels, int banks);

// "REG_0": the key of a region in a subgraph's attributes.
[[nodiscard]] std::string RegionKey(int region);

}  // namespace dpuforge
