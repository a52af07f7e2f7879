// The register map is read from AMD's published sources, and a job's values are those that AMD's
// runtime sends. No board has confirmed them.
#include "runtime/device/xrt_device.h"

#include <algorithm>
#include <atomic>

#include "runtime/device/xrt_connection.h"

namespace dpuforge::runtime {
namespace {

using std::chrono::milliseconds;

constexpr uint32_t kVersion = 0x20;
constexpr uint32_t kClocks = 0x28;
constexpr uint32_t kClearDone = 0x40;
constexpr uint32_t kProfile = 0x44;  // Starts the cycle counter.
constexpr uint32_t kBusSettings = 0x48;
constexpr uint32_t kCode = 0x50;
constexpr uint32_t kFirstRegion = 0x60;
constexpr uint32_t kImageWords = (kFirstRegion + 8 * dpu::kRegionCount) / 4;
// By dpu::Engine: the instructions started, and in the next register those finished.
constexpr std::array<uint32_t, dpu::kEngineCount> kCounters = {0x180, 0x190, 0x188, 0x198};
constexpr uint32_t kCycles = 0x1A0;
constexpr uint32_t kFingerprint = 0x1F0;

constexpr uint32_t kLongestBursts = 0x07070F0F;

// A command's first word, without the count of the words after it. Its lowest bits are its state.
constexpr uint32_t kPairsHeader = 0x02800011;
constexpr uint32_t kImageHeader = 0x30000001;
constexpr int kCountBit = 12;

enum State : uint8_t { kCompleted = 4, kError, kAborted, kSubmitted, kTimedOut, kNoResponse };

bool IsPending(uint32_t state) { return state < kCompleted || state == kSubmitted; }

// Only "completed" is success; AMD's runtime accepts two more.
JobResult ResultOf(uint32_t state, milliseconds timeout) {
  using enum JobResult::Outcome;
  if (IsPending(state)) {
    return {kHung, fmt::format("did not finish within {:g} s (see --timeout)",
                               std::chrono::duration<double>(timeout).count())};
  }
  const auto ended = [&](JobResult::Outcome outcome, std::string_view name) {
    return JobResult{outcome, fmt::format("ended in XRT's state {} ({})", state, name)};
  };
  switch (state) {
    case kCompleted:
      return {};
    case kError:
      return ended(kFailed, "error");
    case kAborted:
      return ended(kFailed, "aborted");
    case kTimedOut:
      return ended(kHung, "timeout");
    case kNoResponse:
      return ended(kHung, "no response");
    default:
      return ended(kHung, "unexpected");
  }
}

void WriteCommand(const Job& job, unsigned core, Packet packet, uint32_t* words) {
  uint32_t* const payload = words + 2;
  uint32_t count = packet == Packet::kImage ? kImageWords : 0;
  std::fill_n(payload, count, 0);
  const auto write = [&](uint32_t offset, uint32_t value) {
    if (packet == Packet::kImage) {
      payload[offset / 4] = value;
    } else {
      payload[count++] = offset;
      payload[count++] = value;
    }
  };
  const auto write_address = [&](uint32_t offset, uint64_t address) {
    write(offset, static_cast<uint32_t>(address));
    write(offset + 4, static_cast<uint32_t>(address >> 32));
  };
  write(kClearDone, 1);
  write(kProfile, 1);
  write(kBusSettings, kLongestBursts);
  write_address(kCode, job.code);
  for (int i = 0; i < dpu::kRegionCount; ++i) write_address(kFirstRegion + 8 * i, job.regions[i]);
  words[1] = 1U << core;
  words[0] = (packet == Packet::kImage ? kImageHeader : kPairsHeader) | (1 + count) << kCountBit;
}

class XrtDevice final : public Device {
 public:
  XrtDevice(const std::string& path, const std::string& app_path, Packet packet)
      : packet_(packet), info_{"xrt", path} {
    const Xclbin xclbin = ReadXclbin(path);
    connection_->Load(xclbin, app_path);
    bank_ = xclbin.bank;
    info_.cores = xclbin.cores;
    for (const CoreInfo& info : info_.cores) {
      const unsigned index = connection_->OpenCore(info.name);
      cores_.push_back(
          {index, std::make_unique<xrt::Buffer>(connection_, kPageBytes, xrt::kCommandBuffer)});
    }
    for (size_t i = 0; CoreInfo& info : info_.cores) {
      const unsigned core = cores_[i++].index;
      info.fingerprint = ReadWide(core, kFingerprint);
      info.clock_mhz = static_cast<int>(connection_->Read(core, kClocks) & 0xFFF);
      info.ip_version = static_cast<int>(connection_->Read(core, kVersion) >> 24);
    }
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<DeviceBuffer> Allocate(int64_t bytes) override {
    return std::make_unique<xrt::Buffer>(connection_, bytes, xrt::kCacheable | bank_);
  }

  JobResult Execute(int number, const Job& job, milliseconds timeout) override {
    const auto& [core, command] = cores_[number];
    auto* const words = reinterpret_cast<uint32_t*>(command->bytes().data());
    WriteCommand(job, core, packet_, words);
    command->Submit();
    const auto state = [&] { return std::atomic_ref(words[0]).load() & 0xF; };
    connection_->Wait([&] { return !IsPending(state()); },
                      std::chrono::steady_clock::now() + timeout);
    try {
      JobResult result = ResultOf(state(), timeout);
      result.cycles = ReadWide(core, kCycles);
      for (int i = 0; result.outcome != JobResult::Outcome::kDone && i < dpu::kEngineCount; ++i) {
        result.instructions[i] = {connection_->Read(core, kCounters[i]),
                                  connection_->Read(core, kCounters[i] + 4)};
      }
      return result;
    } catch (const Error& error) {
      return {JobResult::Outcome::kHung, fmt::format("was lost: {}", error.what())};
    }
  }

 private:
  struct Core {
    unsigned index;
    std::unique_ptr<xrt::Buffer> command;
  };

  [[nodiscard]] uint64_t ReadWide(unsigned core, uint32_t offset) const {
    return connection_->Read(core, offset) | uint64_t{connection_->Read(core, offset + 4)} << 32;
  }

  std::shared_ptr<xrt::Connection> connection_ = std::make_shared<xrt::Connection>();
  Packet packet_;
  DeviceInfo info_;
  std::vector<Core> cores_;
  unsigned bank_ = 0;
};

}  // namespace

std::unique_ptr<Device> OpenXrtDevice(const std::string& xclbin_path, const std::string& app_path,
                                      Packet packet) {
  return std::make_unique<XrtDevice>(xclbin_path, app_path, packet);
}

}  // namespace dpuforge::runtime
