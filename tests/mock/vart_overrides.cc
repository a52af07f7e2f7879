// The C functions through which AMD's VART reaches a device, on the mock DPU.
#include <ert.h>
#include <sys/mman.h>
#include <xrt.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "tests/mock/silicon.h"

namespace {

namespace mock = dpuforge::mock;

struct Buffer {
  uint64_t address;
  size_t bytes;
  std::byte* mapping;
};

// By handle. VART calls from one thread here.
std::vector<Buffer>& Buffers() {
  static auto& buffers = *new std::vector<Buffer>(1);
  return buffers;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

unsigned int xclProbe() { return 1; }
xclDeviceHandle xclOpen(unsigned int, const char*, xclVerbosityLevel) { return &Buffers(); }
void xclClose(xclDeviceHandle) {}
int xclLockDevice(xclDeviceHandle) { return 0; }
int xclLoadXclBin(xclDeviceHandle, const axlf*) { return 0; }
int xclOpenContext(xclDeviceHandle, const xuid_t, unsigned int, bool) { return 0; }
int xclCloseContext(xclDeviceHandle, const xuid_t, unsigned int) { return 0; }

int xclGetDeviceInfo2(xclDeviceHandle, xclDeviceInfo2* info) {
  *info = {};
  return 0;
}

int xclIPName2Index(xclDeviceHandle, const char* name) {
  return std::string_view(name).starts_with("DPU") ? std::string_view(name).back() - '1' : 3;
}

size_t xclRead(xclDeviceHandle, xclAddressSpace, uint64_t address, void* to, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4) {
    const uint32_t value = mock::ReadRegister((address + at) & 0xFFF);
    std::memcpy(static_cast<std::byte*>(to) + at, &value, sizeof(value));
  }
  return bytes;
}

// VART unmaps a buffer itself.
xclBufferHandle xclAllocBO(xclDeviceHandle, size_t bytes, int, unsigned int) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Buffers().push_back({mock::Allocate(bytes), bytes, static_cast<std::byte*>(mapping)});
  return Buffers().size() - 1;
}

void xclFreeBO(xclDeviceHandle, xclBufferHandle handle) { mock::Free(Buffers()[handle].address); }
void* xclMapBO(xclDeviceHandle, xclBufferHandle handle, bool) { return Buffers()[handle].mapping; }

int xclGetBOProperties(xclDeviceHandle, xclBufferHandle handle, xclBOProperties* properties) {
  *properties = {handle, 0, Buffers()[handle].bytes, Buffers()[handle].address, 0};
  return 0;
}

int xclSyncBO(xclDeviceHandle, xclBufferHandle handle, xclBOSyncDirection direction, size_t bytes,
              size_t offset) {
  const Buffer& buffer = Buffers()[handle];
  if (direction == XCL_BO_SYNC_BO_TO_DEVICE) {
    mock::Write(buffer.address + offset, buffer.mapping + offset, bytes);
  } else {
    mock::Read(buffer.address + offset, buffer.mapping + offset, bytes);
  }
  return 0;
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

int xclExecBuf(xclDeviceHandle, xclBufferHandle handle) {
  auto* packet = reinterpret_cast<ert_packet*>(Buffers()[handle].mapping);
  mock::Job job = mock::DecodePacket(&packet->header);
  mock::Start(job);
  mock::Finish(job);
  packet->state = ERT_CMD_STATE_COMPLETED;
  return 0;
}

int xclExecWait(xclDeviceHandle, int) { return 1; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
