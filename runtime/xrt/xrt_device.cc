// The register map is read from AMD's published sources, and a job's values are those that AMD's
// runtime sends. No board has confirmed them.
#include "runtime/xrt/xrt_device.h"

#include <ert.h>
#include <experimental/xrt_ini.h>
#include <experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>

#include "base/file.h"
#include "base/text.h"

namespace dpuforge::runtime {
namespace {

using std::chrono::milliseconds;

struct Register {
  uint32_t offset;
  int argument;  // Of the kernel, in the xclbin.
};
constexpr Register kClearDone = {0x40, 0};
constexpr Register kProfile = {0x44, 1};  // Starts the cycle counter.
constexpr Register kBusSettings = {0x48, 2};
constexpr Register kCode = {0x50, 3};
constexpr Register kFirstRegion = {0x60, 5};
constexpr uint32_t kLongestBursts = 0x07070F0F;

constexpr uint32_t kFirstReadable = 0x10;
constexpr uint32_t kVersion = 0x20;
constexpr uint32_t kClocks = 0x28;
// By dpu::Engine: the instructions started, and in the next register those finished.
constexpr std::array<uint32_t, dpu::kEngineCount> kCounters = {0x180, 0x190, 0x188, 0x198};
constexpr uint32_t kCycles = 0x1A0;
constexpr uint32_t kFingerprint = 0x1F0;

// XRT throws exceptions of many kinds, with no word of what was being done.
template <class Body>
auto Attempt(std::string_view action, std::string_view advice, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    throw Error("XRT cannot {} ({}){}{}", action, Trim(error.what()), advice.empty() ? "" : "; ",
                advice);
  }
}

// The registers of a shared core are closed to us unless we ask: each core in XRT 2.14 and later,
// and the whole process before that.
template <class Kernel>
constexpr bool kHasReadRange = requires(Kernel kernel) { set_read_range(kernel, 0U, 0U); };

template <class Kernel>
void OpenRegisters(const Kernel& kernel) {
  if constexpr (kHasReadRange<Kernel>) set_read_range(kernel, kFirstReadable, kFingerprint);
}

void OpenAllRegisters() {
  try {
    if (!kHasReadRange<xrt::kernel>) xrt::ini::set("Runtime.rw_shared", std::string("true"));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // XRT has read the setting already. If it is off, the first register says so.
  }
}

class XrtBuffer final : public DeviceBuffer {
 public:
  XrtBuffer(const xrt::device& device, size_t bytes, int bank)
      : object_(device, bytes, xrt::bo::flags::cacheable, bank) {
    Place({object_.map<std::byte*>(), bytes}, object_.address());
  }

  void SyncToDevice(int64_t offset, int64_t count) override {
    Sync(XCL_BO_SYNC_BO_TO_DEVICE, offset, count);
  }
  void SyncFromDevice(int64_t offset, int64_t count) override {
    Sync(XCL_BO_SYNC_BO_FROM_DEVICE, offset, count);
  }

 private:
  void Sync(xclBOSyncDirection direction, int64_t offset, int64_t count) {
    Attempt("sync a buffer", "see `dmesg`", [&] { object_.sync(direction, count, offset); });
  }

  xrt::bo object_;
};

// Calls `write` with each register of a job, and a value of that register's width.
template <class Write>
void ForEachRegister(const Job& job, const Write& write) {
  write(kClearDone, uint32_t{1});
  write(kProfile, uint32_t{1});
  write(kBusSettings, kLongestBursts);
  write(kCode, job.code);
  for (int i = 0; i < dpu::kRegionCount; ++i)
    write(Register{kFirstRegion.offset + 8 * i, kFirstRegion.argument + i}, job.regions[i]);
}

// XRT has filled in the masks that choose the core.
void WritePairs(ert_packet& packet, const Job& job) {
  uint32_t* const payload = reinterpret_cast<uint32_t*>(&packet) + 1;
  uint32_t count = 1 + reinterpret_cast<ert_start_kernel_cmd&>(packet).extra_cu_masks;
  ForEachRegister(job, [&](Register to, auto value) {
    for (uint32_t byte = 0; byte < sizeof(value); byte += 4) {
      payload[count++] = to.offset + byte;
      payload[count++] = static_cast<uint32_t>(uint64_t{value} >> 8 * byte);
    }
  });
  packet.opcode = ERT_EXEC_WRITE;
  packet.count = count;
}

bool IsPending(ert_cmd_state state) {
  return state < ERT_CMD_STATE_COMPLETED || state == ERT_CMD_STATE_SUBMITTED;
}

// Only "completed" is success; AMD's runtime accepts two more.
JobResult ResultOf(ert_cmd_state state, milliseconds timeout) {
  using enum JobResult::Outcome;
  if (IsPending(state)) {
    return {kHung, fmt::format("did not finish within {:g} s (see --timeout)",
                               std::chrono::duration<double>(timeout).count())};
  }
  const auto ended = [&](JobResult::Outcome outcome, std::string_view name) {
    return JobResult{outcome,
                     fmt::format("ended in XRT's state {} ({})", static_cast<int>(state), name)};
  };
  switch (state) {
    case ERT_CMD_STATE_COMPLETED:
      return {};
    case ERT_CMD_STATE_ERROR:
      return ended(kFailed, "error");
    case ERT_CMD_STATE_ABORT:
      return ended(kFailed, "aborted");
    case ERT_CMD_STATE_TIMEOUT:
      return ended(kHung, "timeout");
    case ERT_CMD_STATE_NORESPONSE:
      return ended(kHung, "no response");
    default:
      return ended(kHung, "unexpected");
  }
}

class Core {
 public:
  Core(const xrt::device& device, const xrt::uuid& design, std::string_view name)
      : kernel_(device, design, Selector(name)), run_(kernel_) {
    OpenRegisters(kernel_);
  }

  [[nodiscard]] int bank() const { return kernel_.group_id(kFirstRegion.argument); }
  [[nodiscard]] uint32_t Read(uint32_t offset) const { return kernel_.read_register(offset); }
  [[nodiscard]] uint64_t ReadWide(uint32_t offset) const {
    return Read(offset) | uint64_t{Read(offset + 4)} << 32;
  }

  void Start(const Job& job, Packet packet) {
    if (packet == Packet::kPairs) {
      WritePairs(*run_.get_ert_packet(), job);
    } else {
      ForEachRegister(job, [&](Register to, auto value) { run_.set_arg(to.argument, value); });
    }
    run_.start();
  }

  // A timed wait may return early. Newer XRT then says "timeout" of a job that is still running.
  ert_cmd_state Wait(milliseconds timeout) const {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    for (milliseconds left = timeout;; std::this_thread::sleep_for(milliseconds(1))) {
      ert_cmd_state state = run_.wait(left);
      if (state == ERT_CMD_STATE_TIMEOUT) state = run_.state();
      left = std::chrono::ceil<milliseconds>(deadline - std::chrono::steady_clock::now());
      if (!IsPending(state) || left.count() <= 0) return state;  // A wait of 0 would never end.
    }
  }

 private:
  // "kernel:instance" becomes "kernel:{instance}". Without the braces it would mean all cores.
  static std::string Selector(std::string_view name) {
    const size_t colon = name.find(':');
    return fmt::format("{}:{{{}}}", name.substr(0, colon), name.substr(colon + 1));
  }

  xrt::kernel kernel_;
  xrt::run run_;
};

xrt::device OpenFirstDevice() {
  try {
    return xrt::device(0);
  } catch (const std::exception& error) {
    throw NoDevice(
        "XRT finds no device ({}); load the DPU design (on a Kria: sudo xmutil loadapp APP), check "
        "that you may open /dev/dri/renderD*{}",
        Trim(error.what()),
        std::getenv("XILINX_XRT") == nullptr ? ", and set XILINX_XRT, which is /usr on AMD's images"
                                             : "");
  }
}

// XRT trusts the sizes in the file.
xrt::xclbin ReadXclbin(const std::string& path) {
  const std::string bytes =
      WithContext("the xclbin (see --xclbin)", [&] { return ReadFile(path); });
  axlf top = {};
  std::memcpy(&top, bytes.data(), std::min(sizeof(top), bytes.size()));
  const uint64_t length = top.m_header.m_length;
  bool whole = bytes.starts_with("xclbin2") && length >= sizeof(top) && length <= bytes.size();
  for (uint64_t i = 0; whole && i < top.m_header.m_numSections; ++i) {
    axlf_section_header section = {};
    const uint64_t at = offsetof(axlf, m_sections) + i * sizeof(section);
    whole = at + sizeof(section) <= length;
    if (whole) std::memcpy(&section, &bytes[at], sizeof(section));
    whole = whole && section.m_sectionOffset <= length &&
            section.m_sectionSize <= length - section.m_sectionOffset;
  }
  if (!whole)
    throw Error("'{}' is not an xclbin, or it is cut short; give the DPU design's file", path);
  return Attempt(fmt::format("read '{}'", path), "give the DPU design's file",
                 [&] { return xrt::xclbin(std::vector<char>(bytes.begin(), bytes.end())); });
}

std::vector<CoreInfo> FindCores(const xrt::xclbin& xclbin, const std::string& path) {
  std::vector<CoreInfo> cores;
  std::vector<std::string> others;
  for (const xrt::xclbin::ip& ip : xclbin.get_ips()) {
    const std::string name = ip.get_name();
    if (name.starts_with("DPUCZDX8G") || name.starts_with("dpu_xrt_top")) {
      cores.push_back({.name = name, .address = ip.get_base_address()});
    } else {
      others.push_back(name);
    }
  }
  if (cores.empty()) {
    throw Error("'{}' has no DPUCZDX8G core{}; give the xclbin of a DPU design with --xclbin", path,
                others.empty() ? "" : ", only " + Join(others, ", "));
  }
  std::ranges::sort(cores, {}, &CoreInfo::name);
  return cores;
}

class XrtDevice final : public Device {
 public:
  XrtDevice(const std::string& path, Packet packet)
      : device_(OpenFirstDevice()), packet_(packet), info_{"xrt", path} {
    const xrt::xclbin xclbin = ReadXclbin(path);
    info_.cores = FindCores(xclbin, path);
    const xrt::uuid design =
        Attempt(fmt::format("load '{}'", path),
                "stop programs that use another design, and check that this one is for this board",
                [&] { return device_.load_xclbin(xclbin); });
    for (CoreInfo& info : info_.cores) {
      Attempt("open " + info.name, "stop the program that has it for itself",
              [&] { cores_.emplace_back(device_, design, info.name); });
      Attempt("read the registers of " + info.name, "put rw_shared=true under [Runtime] in xrt.ini",
              [&, &core = cores_.back()] {
                info.fingerprint = core.ReadWide(kFingerprint);
                info.clock_mhz = static_cast<int>(core.Read(kClocks) & 0xFFF);
                info.ip_version = static_cast<int>(core.Read(kVersion) >> 24);
              });
    }
    bank_ = Attempt("find the DPU's memory", "check the xclbin", [&] { return cores_[0].bank(); });
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<DeviceBuffer> Allocate(int64_t bytes) override {
    return Attempt("allocate", "",
                   [&] { return std::make_unique<XrtBuffer>(device_, bytes, bank_); });
  }

  JobResult Execute(int index, const Job& job, milliseconds timeout) override {
    Core& core = cores_[index];
    Attempt("start a job", "see `dmesg`", [&] { core.Start(job, packet_); });
    try {
      JobResult result = ResultOf(core.Wait(timeout), timeout);
      result.cycles = core.ReadWide(kCycles);
      for (int i = 0; result.outcome != JobResult::Outcome::kDone && i < dpu::kEngineCount; ++i)
        result.instructions[i] = {core.Read(kCounters[i]), core.Read(kCounters[i] + 4)};
      return result;
    } catch (const std::exception& error) {
      return {JobResult::Outcome::kHung, fmt::format("was lost by XRT ({})", Trim(error.what()))};
    }
  }

 private:
  xrt::device device_;
  Packet packet_;
  DeviceInfo info_;
  std::vector<Core> cores_;
  int bank_ = 0;
};

}  // namespace

Device* dpuforge_open_xrt(const char* xclbin, Packet packet) {
  static std::once_flag once;
  std::call_once(once, OpenAllRegisters);
  return new XrtDevice(xclbin, packet);
}

}  // namespace dpuforge::runtime
