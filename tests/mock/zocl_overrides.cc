// The requests of zocl, the kernel driver below XRT on a board, for an Arm XRT under QEMU. The
// device is a plain file that the test provides: a core's registers and each buffer are parts of
// it.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "tests/mock/silicon.h"

namespace {

namespace mock = dpuforge::mock;

constexpr size_t kPage = 4096;
constexpr uint32_t kCommandFlag = 1U << 31;
constexpr uint32_t kCacheableFlag = 1U << 24;
constexpr uint32_t kConfigure = 2;  // The command that XRT sends when it loads a design.
constexpr uint32_t kCompleted = 4;

enum Request : uint8_t {
  kVersion = 0x00,
  kClose = 0x09,
  kCreate = 0x40,
  kMap = 0x43,
  kSync = 0x44,
  kInfo = 0x45,
  kExecute = 0x49,
  kLoadDesign = 0x4A,
  kCoreInfo = 0x4E,
  kContext = 0x4F,
};

struct Buffer {
  uint64_t address;
  uint64_t bytes;
  uint64_t offset;  // In the file.
  std::byte* mapping;
};

class Zocl {
 public:
  // The argument is read as words of both sizes. Returns 0, or an errno.
  int Serve(int file, uint8_t request, uint32_t* word, uint64_t* wide) {
    const std::scoped_lock lock(mutex_);
    switch (request) {
      case kVersion:
        std::memcpy(reinterpret_cast<char**>(wide)[3], "zocl", sizeof("zocl"));
        return 0;
      case kLoadDesign:
        is_loaded_ = true;
        return 0;
      case kContext:
        word[7] == 0 ? (void)cores_.insert(word[4]) : (void)cores_.erase(word[4]);
        return is_loaded_ ? 0 : EINVAL;
      case kCoreInfo:
        word[2] = 0;  // All cores show the same registers. One is named by address, or is open.
        return wide[0] != 0 || cores_.contains(word[3]) ? WriteRegisters(file) : EINVAL;
      case kCreate:
        return Create(file, wide[0], word[3], word[2]);
      case kMap:
        wide[1] = buffers_.at(word[0]).offset;
        return 0;
      case kInfo:
        wide[1] = buffers_.at(word[0]).bytes;
        wide[2] = buffers_.at(word[0]).address;
        return 0;
      case kSync:
        Sync(buffers_.at(word[0]), word[1] == 0, wide[1], wide[2]);
        return 0;
      case kExecute:
        return Execute(reinterpret_cast<uint32_t*>(buffers_.at(word[1]).mapping));
      case kClose:
        mock::Free(buffers_.at(word[0]).address);
        munmap(buffers_[word[0]].mapping, buffers_[word[0]].bytes);
        buffers_.erase(word[0]);
        return 0;
      default:
        return ENOTTY;
    }
  }

 private:
  static int WriteRegisters(int file) {
    std::array<uint32_t, kPage / 4> page = {};
    for (uint32_t i = 0; i < page.size(); ++i) page[i] = mock::ReadRegister(4 * i);
    return pwrite(file, page.data(), kPage, 0) == kPage ? 0 : errno;
  }

  int Create(int file, uint64_t bytes, uint32_t flags, uint32_t& handle) {
    if (flags != kCommandFlag && flags != kCacheableFlag) return EINVAL;
    if (ftruncate(file, static_cast<off_t>(end_ + bytes)) != 0) return errno;
    void* mapping =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(end_));
    handle = ++last_handle_;
    buffers_[handle] = {flags == kCommandFlag ? 0 : mock::Allocate(bytes), bytes, end_,
                        static_cast<std::byte*>(mapping)};
    end_ += (bytes + kPage - 1) / kPage * kPage;
    return 0;
  }

  static void Sync(const Buffer& buffer, bool to_device, uint64_t offset, uint64_t bytes) {
    if (to_device) {
      mock::Write(buffer.address + offset, buffer.mapping + offset, bytes);
    } else {
      mock::Read(buffer.address + offset, buffer.mapping + offset, bytes);
    }
  }

  int Execute(uint32_t* packet) const {
    if ((packet[0] >> 23 & 0x1F) != kConfigure) {
      mock::Job job = mock::DecodePacket(packet);
      if (!cores_.contains(job.core)) return EINVAL;
      mock::Start(job);
      mock::Finish(job);
    }
    packet[0] = (packet[0] & ~0xFU) | kCompleted;
    return 0;
  }

  std::mutex mutex_;
  bool is_loaded_ = false;
  std::set<uint32_t> cores_;  // Those that are open.
  std::map<uint32_t, Buffer> buffers_;
  uint32_t last_handle_ = 0;
  uint64_t end_ = kPage;
};

}  // namespace

extern "C" int ioctl(int file, unsigned long request, void* argument) try {
  if ((request >> 8 & 0xFF) != 'd')
    return reinterpret_cast<decltype(&ioctl)>(dlsym(RTLD_NEXT, "ioctl"))(file, request, argument);
  static Zocl& zocl = *new Zocl();
  errno = zocl.Serve(file, static_cast<uint8_t>(request), static_cast<uint32_t*>(argument),
                     static_cast<uint64_t*>(argument));
  return errno == 0 ? 0 : -1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  errno = EINVAL;
  return -1;
}
