#include "runtime/device/xclbin.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"

namespace dpuforge::runtime {
namespace {

// Offsets in the file's header.
constexpr size_t kLength = 304;
constexpr size_t kMode = 332;
constexpr size_t kId = 416;
constexpr size_t kSectionCount = 448;
constexpr size_t kSections = 456;

constexpr uint32_t kMemoryTopology = 6;
constexpr uint32_t kIpLayout = 8;
constexpr size_t kFirstEntry = 8;  // Of those two, which start with a count.

struct Section {
  uint32_t kind;
  std::array<char, 16> name;
  uint64_t offset;
  uint64_t size;
};
struct Bank {
  uint8_t type;
  uint8_t used;
  std::array<uint64_t, 4> rest;
};
struct Ip {
  uint32_t type;
  uint32_t properties;
  uint64_t address;
  std::array<char, 64> name;
};
static_assert(sizeof(Section) == 40 && sizeof(Bank) == 40 && sizeof(Ip) == 80);

// XRT trusts the sizes in the file, so all that it will follow are checked.
class Reader {
 public:
  explicit Reader(const Xclbin& file) : path_(file.path), bytes_(file.bytes) {
    if (!bytes_.starts_with("xclbin2")) Refuse();
    bytes_ = Part(bytes_, 0, At<uint64_t>(bytes_, kLength));
    for (size_t i = 0; i < Header<uint32_t>(kSectionCount); ++i) {
      const auto section = Header<Section>(kSections + i * sizeof(Section));
      sections_.emplace_back(section.kind, Part(bytes_, section.offset, section.size));
    }
  }

  template <class T>
  [[nodiscard]] T Header(size_t offset) const {
    return At<T>(bytes_, offset);
  }

  template <class Entry>
  [[nodiscard]] std::vector<Entry> Table(uint32_t wanted) const {
    std::vector<Entry> entries;
    for (const auto& [kind, bytes] : sections_) {
      for (size_t i = 0; kind == wanted && i < At<uint32_t>(bytes, 0); ++i)
        entries.push_back(At<Entry>(bytes, kFirstEntry + i * sizeof(Entry)));
    }
    return entries;
  }

 private:
  [[noreturn]] void Refuse() const {
    throw Error("'{}' is not an xclbin, or it is cut short; give the DPU design's file", path_);
  }

  [[nodiscard]] std::string_view Part(std::string_view bytes, uint64_t offset,
                                      uint64_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset) Refuse();
    return bytes.substr(offset, size);
  }

  template <class T>
  [[nodiscard]] T At(std::string_view bytes, size_t offset) const {
    T value;
    std::memcpy(&value, &Part(bytes, offset, sizeof(T)).front(), sizeof(T));
    return value;
  }

  const std::string& path_;
  std::string_view bytes_;
  std::vector<std::pair<uint32_t, std::string_view>> sections_;
};

Xclbin ReadBytes(const std::string& path) {
  return {path, WithContext("the xclbin (see --xclbin)", [&] { return ReadFile(path); })};
}

std::vector<CoreInfo> FindCores(const std::vector<Ip>& ips, const std::string& path) {
  std::vector<CoreInfo> cores;
  std::vector<std::string> others;
  for (const Ip& ip : ips) {
    const std::string name(ip.name.begin(), std::ranges::find(ip.name, '\0'));
    if (name.starts_with("DPUCZDX8G") || name.starts_with("dpu_xrt_top")) {
      cores.push_back({.name = name, .address = ip.address});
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

}  // namespace

Xclbin ReadXclbin(const std::string& path) {
  Xclbin xclbin = ReadBytes(path);
  const Reader reader(xclbin);
  xclbin.id = reader.Header<DesignId>(kId);
  xclbin.is_flat = reader.Header<uint16_t>(kMode) == 0;
  xclbin.cores = FindCores(reader.Table<Ip>(kIpLayout), path);
  // As in AMD's runtime: the first that the design uses.
  const std::vector<Bank> banks = reader.Table<Bank>(kMemoryTopology);
  const auto used = std::ranges::find_if(banks, [](const Bank& bank) { return bank.used != 0; });
  xclbin.bank = used != banks.end() ? static_cast<int>(used - banks.begin()) : 0;
  return xclbin;
}

void RequireLoaded(const Xclbin& xclbin, const DesignId& in_xrt, const std::string& app_path) {
  if (!xclbin.is_flat || in_xrt == xclbin.id) return;
  std::string loaded = "XRT has another";
  if (in_xrt == DesignId()) {
    if (std::error_code ignored; !std::filesystem::exists(app_path, ignored)) return;
    const Xclbin app = ReadBytes(app_path);
    if (Reader(app).Header<DesignId>(kId) == xclbin.id) return;
    loaded = fmt::format("the loaded app has '{}'", app_path);
  }
  throw Error(
      "'{}' is not the design in the logic ({}), and using it could freeze the board; load it "
      "first "
      "(on a Kria: sudo xmutil unloadapp, then loadapp; elsewhere: reboot), or leave out --xclbin "
      "and "
      "XLNX_VART_FIRMWARE",
      xclbin.path, loaded);
}

}  // namespace dpuforge::runtime
