// The little that the runtime needs of a DPU's driver. XRT and /dev/dpu both provide it.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "dpu/isa.h"
#include "dpu/target.h"

namespace dpuforge::runtime {

inline constexpr int64_t kPageBytes = 4096;
inline constexpr uint64_t kUnusedRegion = ~uint64_t{0};

// There is no DPU to open, as opposed to one that does not work.
class NoDevice : public Error {
 public:
  using Error::Error;
};

// Physically contiguous and page-aligned. The DPU does not see the CPU's caches. A buffer may
// outlive its device.
class DeviceBuffer {
 public:
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  virtual ~DeviceBuffer() = default;

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  [[nodiscard]] uint64_t address() const { return address_; }

  // Both may sync more than they are asked to.
  virtual void SyncToDevice(int64_t offset, int64_t count) = 0;
  virtual void SyncFromDevice(int64_t offset, int64_t count) = 0;

 protected:
  DeviceBuffer() = default;
  void Place(std::span<std::byte> bytes, uint64_t address) {
    bytes_ = bytes;
    address_ = address;
  }

 private:
  std::span<std::byte> bytes_;
  uint64_t address_ = 0;
};

// What the driver does not tell is 0.
struct CoreInfo {
  std::string name;
  uint64_t fingerprint = 0;
  uint64_t address = 0;
  int clock_mhz = 0;
  int ip_version = 0;  // Two hexadecimal digits: 0x41 is 4.1.
};

struct DeviceInfo {
  std::string backend;  // "xrt" or "vivado".
  std::string path;     // Of the xclbin or the device file.
  std::vector<CoreInfo> cores = {};
  bool is_cached = true;  // Otherwise the CPU is slow in its buffers, and only copies them.
};

inline std::chrono::milliseconds TimeoutOf(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

// Physical addresses.
struct Job {
  uint64_t code;
  std::array<uint64_t, dpu::kRegionCount> regions;
};

struct JobResult {
  enum class Outcome : uint8_t {
    kDone,
    kFailed,  // It is over, and the core is free.
    kHung,    // The core may still be running it.
  };
  struct Progress {
    uint32_t started = 0;
    uint32_t finished = 0;
  };

  Outcome outcome = Outcome::kDone;
  std::string cause = {};  // Of a failure: "did not finish within 10 s".
  uint64_t cycles = 0;
  std::array<Progress, dpu::kEngineCount> instructions = {};  // After a failure, by dpu::Engine.
};

// Its functions throw Error. They may be called from any threads, with one job at a time on a core.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] virtual std::unique_ptr<DeviceBuffer> Allocate(int64_t bytes) = 0;
  // Blocks until the job ends or its time is up. If it throws, the job has not started.
  virtual JobResult Execute(int core, const Job& job, std::chrono::milliseconds timeout) = 0;
};

}  // namespace dpuforge::runtime
