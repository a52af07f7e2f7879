// The requests and their layouts are read from the driver's published source. No board has
// confirmed them.
#include "runtime/device/vivado_device.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

namespace dpuforge::runtime {
namespace {

constexpr const char* kPath = "/dev/dpu";

enum class Request : uint32_t {
  kAllocate = 0xC0084401,
  kFree = 0xC0084402,
  kSync = 0xC0084403,
  kInfo = 0x80044404,
  kFingerprint = 0x80084405,
  kRun = 0xC0084406,
  kReadRegister = 0x80044408,  // Only newer drivers have it.
};
constexpr uint32_t kClockRegister = 0x1E4;

struct Allocation {
  uint64_t bytes;
  uint64_t address;
  uint64_t capacity;
};

struct Range {
  uint64_t address;
  uint64_t bytes;
  int32_t from_device;
};

struct RunRequest {
  Job job;
  uint64_t start_time;
  uint64_t end_time;
  uint64_t cycles;
  int32_t core;
  std::array<uint32_t, dpu::kEngineCount> finished;  // MISC, CONV, SAVE, LOAD.
  std::array<uint32_t, dpu::kEngineCount> started;
};
static_assert(sizeof(RunRequest) == 136);

std::string ErrorText(int code) { return std::generic_category().message(code); }

class Driver {
 public:
  Driver() : descriptor_(open(kPath, O_RDWR | O_CLOEXEC)) {
    if (descriptor_ >= 0) return;
    const int code = errno;
    if (code == ENOENT) {
      throw NoDevice(
          "there is no {}; load the design and the xlnx_dpu driver, or use --backend=xrt for a "
          "design that has an xclbin",
          kPath);
    }
    throw Error("cannot open {}: {}; run as root, or as a user who may write to it", kPath,
                ErrorText(code));
  }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  // Returns 0, or the error's code.
  int Try(Request request, void* argument) const {
    return ioctl(descriptor_, static_cast<uint32_t>(request), argument) == 0 ? 0 : errno;
  }
  void Call(Request request, void* argument, std::string_view purpose) const {
    if (const int code = Try(request, argument); code != 0)
      throw Error("{} cannot {}: {}", kPath, purpose, ErrorText(code));
  }

 private:
  int descriptor_;
};

class VivadoBuffer final : public DeviceBuffer {
 public:
  VivadoBuffer(std::shared_ptr<const Driver> driver, size_t bytes)
      : driver_(std::move(driver)), allocation_{bytes, 0, 0} {
    driver_->Call(Request::kAllocate, &allocation_, "allocate");
    void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, driver_->descriptor(),
                         static_cast<off_t>(allocation_.address));
    if (mapping == MAP_FAILED) {
      const int code = errno;
      Free();
      throw Error("{} cannot map it: {}", kPath, ErrorText(code));
    }
    Place({static_cast<std::byte*>(mapping), bytes}, allocation_.address);
  }
  ~VivadoBuffer() override {
    munmap(bytes().data(), bytes().size());
    Free();
  }

  void SyncToDevice(int64_t offset, int64_t count) override { Sync(offset + count, 0); }
  void SyncFromDevice(int64_t offset, int64_t count) override { Sync(offset + count, 1); }

 private:
  // Some versions of the driver sync from a buffer's start, whatever address they are given.
  void Sync(uint64_t end, int32_t from_device) const {
    Range range = {address(), end, from_device};
    driver_->Call(Request::kSync, &range, "sync a buffer");
  }
  void Free() const {
    Range range = {allocation_.address, allocation_.capacity, 0};
    driver_->Try(Request::kFree, &range);
  }

  std::shared_ptr<const Driver> driver_;
  Allocation allocation_;
};

class VivadoDevice final : public Device {
 public:
  VivadoDevice() {
    uint32_t counts = 0;
    uint64_t fingerprint = 0;
    driver_->Call(Request::kInfo, &counts, "count its cores");
    driver_->Call(Request::kFingerprint, &fingerprint, "read the fingerprint");
    uint32_t clocks = kClockRegister;
    if (driver_->Try(Request::kReadRegister, &clocks) != 0) clocks = 0;
    for (uint32_t core = 0; core < (counts & 0xF); ++core) {
      info_.cores.push_back({.name = fmt::format("dpu{}", core),
                             .fingerprint = fingerprint,
                             .clock_mhz = static_cast<int>(clocks & 0xFFF)});
    }
    if (info_.cores.empty())
      throw Error("{} has no DPU cores; check that the design matches the device tree", kPath);
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<DeviceBuffer> Allocate(int64_t bytes) override {
    return std::make_unique<VivadoBuffer>(driver_, bytes);
  }

  JobResult Execute(int core, const Job& job, std::chrono::milliseconds /*timeout*/) override {
    RunRequest request = {job, 0, 0, 0, core, {}, {}};
    // A signal that ended the wait would leave the job running, and its buffers could not be freed.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const int code = driver_->Try(Request::kRun, &request);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (code == 0) return {.cycles = request.cycles};
    JobResult result = {JobResult::Outcome::kFailed,
                        fmt::format("was refused by the driver ({})", ErrorText(code))};
    if (code == ETIMEDOUT || code == EINTR) {
      result = {JobResult::Outcome::kHung,
                code == EINTR ? "was interrupted in mid-job"
                              : "did not finish within the `timeout` of the xlnx_dpu driver"};
    }
    for (int engine = 0; engine < dpu::kEngineCount; ++engine) {
      const int reversed = dpu::kEngineCount - 1 - engine;
      result.instructions[engine] = {request.started[reversed], request.finished[reversed]};
    }
    return result;
  }

 private:
  std::shared_ptr<const Driver> driver_ = std::make_shared<const Driver>();
  // Newer drivers map their buffers uncached, and none says which kind it is.
  DeviceInfo info_ = {.backend = "vivado", .path = kPath, .is_cached = false};
};

}  // namespace

std::unique_ptr<Device> OpenVivadoDevice() { return std::make_unique<VivadoDevice>(); }

}  // namespace dpuforge::runtime
