// Makes XRT's `noop` device compute. The real library still opens the device and loads the xclbin.
// These functions of its shim are replaced, and XRT's own headers vouch for their types.
#include <ert.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xrt.h>
#include <xrt/xrt_device.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <thread>

#include "runtime/device/xrt_library.h"
#include "tests/mock/silicon.h"

namespace {

namespace mock = dpuforge::mock;
namespace ours = dpuforge::runtime::xrt;

static_assert(ours::kNoBuffer == NULLBO && ours::kCacheable == XCL_BO_FLAGS_CACHEABLE &&
              ours::kCommandBuffer == XCL_BO_FLAGS_EXECBUF);
static_assert(ours::kToDevice == XCL_BO_SYNC_BO_TO_DEVICE &&
              ours::kFromDevice == XCL_BO_SYNC_BO_FROM_DEVICE);
static_assert(sizeof(ours::BufferProperties) == sizeof(xclBOProperties) &&
              offsetof(ours::BufferProperties, address) == offsetof(xclBOProperties, paddr));

struct Buffer {
  uint64_t address;  // 0 for a command.
  size_t bytes;
  std::byte* mapping;
};

struct Command {
  mock::Job job;
  uint32_t* header;
};

struct Driver {
  std::mutex mutex;
  std::map<xclBufferHandle, Buffer> buffers;
  xclBufferHandle next_handle = 1;
  std::set<std::pair<xclDeviceHandle, unsigned>> contexts;
  std::map<xclDeviceHandle, std::deque<Command>> running;
};

Driver& TheDriver() {
  static Driver& driver = *new Driver();
  return driver;
}

Buffer BufferOf(xclBufferHandle handle) {
  const std::scoped_lock lock(TheDriver().mutex);
  return TheDriver().buffers.at(handle);
}

bool HasContext(xclDeviceHandle device, unsigned core) {
  const std::scoped_lock lock(TheDriver().mutex);
  return TheDriver().contexts.contains({device, core});
}

void SetState(uint32_t* header, uint64_t state) {
  std::atomic_ref(*header).store((*header & ~0xFU) | static_cast<uint32_t>(state));
}

// The driver's callers are written for C, and expect no exception.
template <class Body>
int OrInvalid(const Body& body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "%s\n", error.what());
    return -EINVAL;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

int xrtDeviceGetXclbinUUID(xrtDeviceHandle, xuid_t id) {
  std::memset(id, static_cast<int>(mock::CurrentSettings().loaded_design), sizeof(xuid_t));
  return 0;
}

int xclIPName2Index(xclDeviceHandle, const char* name) {
  return std::string_view(name).starts_with("DPU") ? std::string_view(name).back() - '1' : 3;
}

int xclOpenContext(xclDeviceHandle device, const xuid_t, unsigned int core, bool) {
  const std::scoped_lock lock(TheDriver().mutex);
  TheDriver().contexts.emplace(device, core);
  return 0;
}

int xclCloseContext(xclDeviceHandle device, const xuid_t, unsigned int core) {
  const std::scoped_lock lock(TheDriver().mutex);
  TheDriver().contexts.erase({device, core});
  return 0;
}

int xclRegRead(xclDeviceHandle device, uint32_t core, uint32_t offset, uint32_t* value) {
  if (!HasContext(device, core)) return -EINVAL;
  *value = mock::ReadRegister(offset);
  return 0;
}

xclBufferHandle xclAllocBO(xclDeviceHandle, size_t bytes, int, unsigned int flags) {
  const bool is_command = (flags & XCL_BO_FLAGS_EXECBUF) != 0;
  const uint64_t address = is_command ? 0 : mock::Allocate(bytes);
  if (address == 0 && !is_command) return NULLBO;
  const int file = memfd_create("dpu", 0);  // Tests know device memory by this name.
  if (ftruncate(file, static_cast<off_t>(bytes)) != 0) return NULLBO;
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  close(file);
  const std::scoped_lock lock(TheDriver().mutex);
  TheDriver().buffers[TheDriver().next_handle] = {address, bytes, static_cast<std::byte*>(mapping)};
  return TheDriver().next_handle++;
}

void xclFreeBO(xclDeviceHandle, xclBufferHandle handle) {
  mock::Free(BufferOf(handle).address);
  const std::scoped_lock lock(TheDriver().mutex);
  TheDriver().buffers.erase(handle);
}

void* xclMapBO(xclDeviceHandle, xclBufferHandle handle, bool) { return BufferOf(handle).mapping; }

int xclUnmapBO(xclDeviceHandle, xclBufferHandle handle, void* mapping) {
  return munmap(mapping, BufferOf(handle).bytes);
}

int xclGetBOProperties(xclDeviceHandle, xclBufferHandle handle, xclBOProperties* properties) {
  const Buffer buffer = BufferOf(handle);
  *properties = {handle, 0, buffer.bytes, buffer.address, 0};
  return 0;
}

int xclSyncBO(xclDeviceHandle, xclBufferHandle handle, xclBOSyncDirection direction, size_t bytes,
              size_t offset) {
  const Buffer buffer = BufferOf(handle);
  return OrInvalid([&] {
    if (direction == XCL_BO_SYNC_BO_TO_DEVICE) {
      mock::Write(buffer.address + offset, buffer.mapping + offset, bytes);
    } else {
      mock::Read(buffer.address + offset, buffer.mapping + offset, bytes);
    }
  });
}

int xclExecBuf(xclDeviceHandle device, xclBufferHandle handle) {
  auto* header = reinterpret_cast<uint32_t*>(BufferOf(handle).mapping);
  return OrInvalid([&] {
    mock::Job job = mock::DecodePacket(header);
    if (!HasContext(device, job.core)) throw std::runtime_error("mock: the core is not open");
    mock::Start(job);
    if (job.fail_state == ERT_CMD_STATE_RUNNING) return SetState(header, job.fail_state);
    const std::scoped_lock lock(TheDriver().mutex);
    TheDriver().running[device].push_back({job, header});
  });
}

// As with the real driver, the job that ends need not be the caller's, and a wait may end early.
int xclExecWait(xclDeviceHandle device, int milliseconds) {
  const auto limit =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(std::min(milliseconds, 50));
  std::unique_lock lock(TheDriver().mutex);
  std::deque<Command>& running = TheDriver().running[device];
  if (running.empty() || running.front().job.due > limit) {
    lock.unlock();
    std::this_thread::sleep_until(limit);
    return 0;
  }
  const Command command = running.front();
  running.pop_front();
  lock.unlock();
  const bool failed = OrInvalid([&] { mock::Finish(command.job); }) != 0;
  const uint64_t state = failed ? ERT_CMD_STATE_ERROR : ERT_CMD_STATE_COMPLETED;
  SetState(command.header, command.job.fail_state != 0 ? command.job.fail_state : state);
  return 1;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
