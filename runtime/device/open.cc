#include "runtime/device/open.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "runtime/device/vivado_device.h"
#include "runtime/device/xrt_device.h"

namespace dpuforge::runtime {
namespace {

constexpr const char* kFirmwareVariable = "XLNX_VART_FIRMWARE";
constexpr const char* kVartConfig = "/etc/vart.conf";
constexpr std::string_view kKriaApps = "/lib/firmware/xilinx/";
constexpr const char* kDefaultXclbin = "/usr/lib/dpu.xclbin";

// Both are empty if there is none.
std::string ConfiguredXclbin() {
  constexpr std::string_view kKey = "firmware:";
  std::ifstream config(kVartConfig);
  for (std::string line; std::getline(config, line);) {
    if (Trim(line).starts_with(kKey)) return std::string(Trim(Trim(line).substr(kKey.size())));
  }
  return "";
}

std::string UsualXclbin() {
  if (const char* path = std::getenv(kFirmwareVariable); path != nullptr && *path != '\0')
    return path;
  if (std::string path = ConfiguredXclbin(); !path.empty()) return path;
  std::error_code ignored;
  return std::filesystem::exists(kDefaultXclbin, ignored) ? kDefaultXclbin : "";
}

std::string FindXclbin() {
  if (std::string path = UsualXclbin(); !path.empty()) return path;
  throw NoDevice(
      "found no xclbin: {} is not set, {} names none, and there is no {}; give the DPU design's "
      "file with --xclbin or that variable (on a Kria it is under /lib/firmware/xilinx)",
      kFirmwareVariable, kVartConfig, kDefaultXclbin);
}

std::unique_ptr<Device> OpenXrt(const DeviceChoice& choice) {
  const std::string xclbin = choice.xclbin.empty() ? FindXclbin() : choice.xclbin;
  // `xmutil loadapp` keeps the configuration up to date. On other boards it may be stale.
  const std::string configured = ConfiguredXclbin();
  return OpenXrtDevice(xclbin, configured.starts_with(kKriaApps) ? configured : "",
                       choice.packet == "image" ? Packet::kImage : Packet::kPairs);
}

// Whether XRT's kernel driver has a device, which it has once a design is loaded.
bool ZoclHasDevice() {
  std::error_code ignored;
  return std::ranges::any_of(
      std::filesystem::directory_iterator("/sys/bus/platform/drivers/zocl-drm", ignored),
      [&](const auto& entry) { return std::filesystem::exists(entry.path() / "driver", ignored); });
}

// AMD's packages for a PC bring a /etc/vart.conf too, but not the design that it names.
bool IsSetUpForDpu() {
  const char* variable = std::getenv(kFirmwareVariable);
  std::error_code ignored;
  return (variable != nullptr && *variable != '\0') || ZoclHasDevice() ||
         std::filesystem::exists(UsualXclbin(), ignored);
}

std::unique_ptr<Device> OpenXrtIfPresent(const DeviceChoice& choice) {
  try {
    return OpenXrt(choice);
  } catch (const NoDevice& error) {
    if (!IsSetUpForDpu()) throw;
    throw Error(
        "this machine is set up for a DPU, which cannot be used: {}. To compute on the CPU, choose "
        "the backend 'host'",
        error.what());
  }
}

}  // namespace

std::unique_ptr<Device> OpenDevice(const DeviceChoice& choice) {
  if (choice.backend == "vivado") return OpenVivadoDevice();
  if (choice.backend == "xrt" || !choice.xclbin.empty()) return OpenXrt(choice);
  try {
    return OpenVivadoDevice();
  } catch (const NoDevice&) {
    return OpenXrtIfPresent(choice);
  }
}

}  // namespace dpuforge::runtime
