// The common operations once more, on the vector kernels. They give the bytes that `Engines` give.
#pragma once

#include <vector>

#include "runtime/kernels/packing.h"
#include "runtime/sim/simulator/engines.h"

namespace dpuforge::simulator {

// Each call returns false, having changed nothing, for an operation that is left to `Engines`.
class VectorEngines {
 public:
  VectorEngines(const kernels::KernelSet& set, const dpu::Target& target, Banks& banks,
                const Memory& memory, int8_t spare_lanes)
      : set_(set), target_(target), banks_(banks), memory_(memory), spare_lanes_(spare_lanes) {}

  bool operator()(std::monostate /*init*/) { return true; }
  bool operator()(const dpu::Load& load);
  bool operator()(const dpu::Save& save);
  bool operator()(const dpu::Conv& conv);
  bool operator()(const dpu::Alu& alu);
  bool operator()(const dpu::Elew& elew);

 private:
  using Stage = void (*)(const kernels::Pieces&);

  // Calls `visit` with the first pixel, the number and the place of each stretch of pixels that
  // lies in one piece. The place is null for a pixel that itself goes round the ring.
  template <class Visit>
  void ForEachStretch(dpu::BankAddress start, int step, int pixels, int bytes, const Visit& visit);
  void ReadPixels(dpu::BankAddress start, int step, int pixels, int bytes, Stage stage, void* to,
                  int64_t pitch);
  void WritePixels(dpu::BankAddress start, int step, int pixels, int bytes, const void* from,
                   int64_t pitch);
  void WriteResult(const dpu::Rows& output, int rows, int length, int bytes);

  // Lays the window out as [row][column][`pixel_bytes`]. False if it is too large.
  bool StageWindow(const dpu::Window& window, Stage stage, int value_bytes, int pixel_bytes,
                   int padding);
  bool Depthwise(const dpu::Alu& alu);
  bool MaxPool(const dpu::Alu& alu);

  const kernels::KernelSet& set_;
  const dpu::Target& target_;
  Banks& banks_;
  Memory memory_;
  int8_t spare_lanes_;
  kernels::AlignedBytes window_;
  kernels::AlignedBytes packed_;
  kernels::AlignedBytes result_;
  std::vector<int8_t> pixel_;
  std::vector<int8_t> weights_;
  std::vector<int8_t> biases_;
  std::vector<int> windows_;
  std::vector<int> outputs_;
  std::vector<kernels::Run> runs_;
};

}  // namespace dpuforge::simulator
