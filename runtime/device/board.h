// A device, shared by the sessions and threads of a process.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "dpu/footprint.h"
#include "runtime/device/core_queue.h"
#include "runtime/device/open.h"
#include "runtime/timeline.h"

namespace dpuforge::runtime {

using Buffer = std::shared_ptr<DeviceBuffer>;
using RegionBuffers = std::array<Buffer, dpu::kRegionCount>;  // Null where there is no region.

// Machine code in device memory. The only way to have one is through its checks.
class CheckedCode {
 private:
  friend class Board;
  Buffer buffer_;
  std::array<int64_t, dpu::kRegionCount> region_bytes_ = {};
};

class Board : public std::enable_shared_from_this<Board> {
 public:
  // Throws as OpenDevice does.
  static std::shared_ptr<Board> Open(const DeviceChoice& choice);

  explicit Board(std::unique_ptr<Device> device);

  [[nodiscard]] const DeviceInfo& info() const { return device_->info(); }
  [[nodiscard]] int cores() const { return static_cast<int>(info().cores.size()); }
  [[nodiscard]] bool is_hung() const { return hung_; }

  // `contents` and then zeros, synced to the device.
  [[nodiscard]] Buffer Allocate(int64_t bytes, std::string_view contents = {});

  // The DPU has no memory protection. So this throws Error unless the program stays within
  // `regions`, writes no constant, cannot race or wait for ever, and stops at its end.
  [[nodiscard]] CheckedCode Load(const dpu::Program& program, const dpu::Target& target,
                                 const dpu::Regions& regions);

  // Runs `code` on the first of `cores` to be free, with that core's entry of `regions`.
  //
  // Throws Error if the job fails. A core that hangs cannot be stopped and may write at any later
  // time. Its buffers are then never freed, and this board takes no more jobs; `Open` starts
  // afresh.
  JobReport Run(const CheckedCode& code, std::span<const RegionBuffers> regions, CoreMask cores,
                std::chrono::milliseconds timeout);

 private:
  JobReport RunOn(int core, const CheckedCode& code, const RegionBuffers& regions,
                  std::chrono::milliseconds timeout);
  [[noreturn]] void Fail(int core, const JobResult& result, const Buffer& code,
                         const RegionBuffers& regions);

  std::unique_ptr<Device> device_;
  CoreQueue cores_;
  std::once_flag first_hang_;
  std::string hang_;  // Its message, which is set before `hung_`.
  std::atomic<bool> hung_ = false;
};

}  // namespace dpuforge::runtime
