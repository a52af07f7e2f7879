// What each operation does to the banks and to DDR.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "dpu/operation.h"
#include "runtime/sim/simulator/banks.h"

namespace dpuforge::simulator {

using Memory = std::array<std::span<int8_t>, dpu::kRegionCount>;

// An operation reads all its input before it writes any output. Its DDR accesses must have been
// checked against `memory`.
class Engines {
 public:
  // `spare_lanes` is what a LOAD leaves in the lanes after a pixel's last byte.
  Engines(const dpu::Target& target, Banks& banks, const Memory& memory, int8_t spare_lanes)
      : target_(target), banks_(banks), memory_(memory), spare_lanes_(spare_lanes) {}

  void operator()(std::monostate /*init*/) {}
  void operator()(const dpu::Load& load);
  void operator()(const dpu::Save& save);
  void operator()(const dpu::Conv& conv);
  void operator()(const dpu::Alu& alu);
  void operator()(const dpu::Elew& elew);

  // The largest magnitude that a convolution's accumulator has reached.
  [[nodiscard]] int64_t peak_accumulator() const { return peak_accumulator_; }

 private:
  void GatherWindow(const dpu::Window& window, int depth, int16_t padding);
  void GatherAluWeights(const dpu::Alu& alu);
  int8_t FinishSum(const dpu::OutputStage& stage, int64_t sum, int bias);
  int8_t FinishAlu(const dpu::Alu& alu, int64_t value, int channel);
  void WriteResult(const dpu::Rows& output, int rows, int length, int bytes);

  const dpu::Target& target_;
  Banks& banks_;
  Memory memory_;
  int8_t spare_lanes_;
  int64_t peak_accumulator_ = 0;
  std::vector<int16_t> window_;
  std::vector<int16_t> weights_;
  std::vector<int8_t> bias_;
  std::vector<int8_t> result_;
};

}  // namespace dpuforge::simulator
