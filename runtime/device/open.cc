#include "runtime/device/open.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/module.h"
#include "base/text.h"
#include "runtime/device/vivado_device.h"
#include "runtime/xrt/xrt_device.h"

namespace dpuforge::runtime {
namespace {

constexpr const char* kFirmwareVariable = "XLNX_VART_FIRMWARE";
constexpr const char* kVartConfig = "/etc/vart.conf";
constexpr const char* kDefaultXclbin = "/usr/lib/dpu.xclbin";

std::string FindXclbin() {
  if (const char* path = std::getenv(kFirmwareVariable); path != nullptr && *path != '\0')
    return path;
  constexpr std::string_view kKey = "firmware:";
  std::ifstream config(kVartConfig);
  for (std::string line; std::getline(config, line);) {
    if (Trim(line).starts_with(kKey)) return std::string(Trim(Trim(line).substr(kKey.size())));
  }
  if (std::error_code ignored; std::filesystem::exists(kDefaultXclbin, ignored))
    return kDefaultXclbin;
  throw NoDevice(
      "found no xclbin: {} is not set, {} names none, and there is no {}; give the DPU design's "
      "file with --xclbin or that variable (on a Kria it is under /lib/firmware/xilinx)",
      kFirmwareVariable, kVartConfig, kDefaultXclbin);
}

std::unique_ptr<Device> OpenXrt(const DeviceChoice& choice) {
  const std::string xclbin = choice.xclbin.empty() ? FindXclbin() : choice.xclbin;
  decltype(&dpuforge_open_xrt) open = nullptr;
  try {
    open = reinterpret_cast<decltype(open)>(FindInModule("xrt", "dpuforge_open_xrt"));
  } catch (const Error& error) {
    throw NoDevice("cannot use XRT: {}; install XRT with its headers, then build dpuforge again",
                   error.what());
  }
  return std::unique_ptr<Device>(
      open(xclbin.c_str(), choice.packet == "image" ? Packet::kImage : Packet::kPairs));
}

}  // namespace

std::unique_ptr<Device> OpenDevice(const DeviceChoice& choice) {
  if (choice.backend == "vivado") return OpenVivadoDevice();
  if (choice.backend == "xrt" || !choice.xclbin.empty()) return OpenXrt(choice);
  try {
    return OpenVivadoDevice();
  } catch (const NoDevice&) {
    return OpenXrt(choice);
  }
}

}  // namespace dpuforge::runtime
