// What work costs on a board: by LLVM's model of its Cortex-A53, or as a board.json has measured
// it.
#pragma once

#include <string>

#include "op_registry/effort.h"

namespace dpuforge::runtime {

// The keys of a board.json that hold measurements.
inline constexpr const char* kCpuKey = "cpu";
inline constexpr const char* kProcessorsKey = "processors";
inline constexpr const char* kMemoryRateKey = "mb_per_s";
inline constexpr const char* kEffortsKey = "ns";
inline constexpr const char* kSendRateKey = "mb_per_s_to_device";
inline constexpr const char* kReceiveRateKey = "mb_per_s_from_device";

struct BoardCosts {
  // Those of a KV260.
  BoardCosts();

  // On one processor. A Cortex-A53 waits for memory, so the two times add up.
  [[nodiscard]] double Milliseconds(const Work& work) const;
  [[nodiscard]] double DpuMilliseconds(double cycles) const { return cycles / megahertz / 1000; }
  // Of handing tensors to the DPU, and of taking them back. Kernels work `in_place` in its buffers
  // if those are cached, which leaves only the sync.
  [[nodiscard]] double SendMilliseconds(double bytes, bool in_place) const;
  [[nodiscard]] double ReceiveMilliseconds(double bytes) const;

  std::string cpu;  // Where the CPU's costs come from, in words.
  Efforts effort_ns;
  double memory_ns;  // These three are for a byte. The last two are a copy and a sync.
  double send_ns;
  double receive_ns;
  double job_ms;  // From starting a job to hearing of its end, beside its cycles.
  double megahertz;
  int processors = 4;
  int dpu_cores = 1;
  bool is_cached = true;
};

// `target` is what `dpu::FindTarget` has accepted. What a board.json has measured replaces the
// usual costs. Throws Error if a measurement is damaged.
[[nodiscard]] BoardCosts FindBoardCosts(const std::string& target);

}  // namespace dpuforge::runtime
