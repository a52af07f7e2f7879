// The further C functions through which AMD's VART reaches a device, on the mock DPU.
#include <xrt.h>

#include <cstring>

#include "tests/mock/silicon.h"

namespace mock = dpuforge::mock;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

unsigned int xclProbe() { return 1; }
void xclClose(xclDeviceHandle) {}
int xclLockDevice(xclDeviceHandle) { return 0; }
int xclLoadXclBin(xclDeviceHandle, const axlf*) { return 0; }

xclDeviceHandle xclOpen(unsigned int, const char*, xclVerbosityLevel) {
  static int device = 0;
  return &device;
}

int xclGetDeviceInfo2(xclDeviceHandle, xclDeviceInfo2* info) {
  *info = {};
  return 0;
}

size_t xclRead(xclDeviceHandle, xclAddressSpace, uint64_t address, void* to, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4) {
    const uint32_t value = mock::ReadRegister((address + at) & 0xFFF);
    std::memcpy(static_cast<std::byte*>(to) + at, &value, sizeof(value));
  }
  return bytes;
}

ssize_t xclUnmgdPwrite(xclDeviceHandle, unsigned int, const void* from, size_t bytes,
                       uint64_t address) {
  mock::Write(address, from, bytes);
  return 0;
}

ssize_t xclUnmgdPread(xclDeviceHandle, unsigned int, void* to, size_t bytes, uint64_t address) {
  mock::Read(address, to, bytes);
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
