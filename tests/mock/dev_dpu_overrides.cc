// A /dev/dpu for a program that preloads this. It is a sparse file in memory, in which a buffer's
// mapping lies at its address.
#include <dlfcn.h>
#include <linux/fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include "tests/mock/silicon.h"

namespace {

namespace mock = dpuforge::mock;

std::atomic<int> descriptor = -1;

struct Mappings {
  std::mutex mutex;
  std::map<uint64_t, std::span<std::byte>> by_address;
};

Mappings& TheMappings() {
  static Mappings& mappings = *new Mappings();
  return mappings;
}

int Allocate(uint64_t* words) {
  words[1] = mock::Allocate(words[0]);
  words[2] = words[0];
  if (words[1] == 0) return ENOMEM;
  void* mapping = mmap(nullptr, words[0], PROT_READ | PROT_WRITE, MAP_SHARED, descriptor,
                       static_cast<off_t>(words[1]));
  const std::scoped_lock lock(TheMappings().mutex);
  TheMappings().by_address[words[1]] = {static_cast<std::byte*>(mapping), words[0]};
  return 0;
}

int Free(const uint64_t* words) {
  const std::scoped_lock lock(TheMappings().mutex);
  const auto entry = TheMappings().by_address.extract(words[0]);
  if (entry.empty() || entry.mapped().size() != words[1]) return EINVAL;
  munmap(entry.mapped().data(), entry.mapped().size());
  mock::Free(words[0]);
  return 0;
}

// From the buffer's start whatever the address, as some versions of the driver do it.
int Sync(const uint64_t* words) {
  const std::scoped_lock lock(TheMappings().mutex);
  const auto& [start, mapping] = *--TheMappings().by_address.upper_bound(words[0]);
  if (static_cast<uint32_t>(words[2]) == 0) {
    mock::Write(start, mapping.data(), words[1]);
  } else {
    mock::Read(start, mapping.data(), words[1]);
  }
  return 0;
}

int Run(uint64_t* words) {
  mock::Job job = {static_cast<int32_t>(words[12]), words[0]};
  std::copy_n(words + 1, job.regions.size(), job.regions.begin());
  mock::Start(job);
  mock::Finish(job);
  words[11] = mock::kCyclesPerJob;
  // Finished and then started, each for MISC, CONV, SAVE and LOAD.
  const std::array<uint32_t, 8> counts = {0, 6, 0, 40, 0, 7, 0, 40};
  std::memcpy(reinterpret_cast<std::byte*>(words) + 100, counts.data(), sizeof(counts));
  return static_cast<int>(job.fail_state);
}

int Serve(unsigned long request, void* argument) {
  auto* const words = static_cast<uint64_t*>(argument);
  auto* const word = static_cast<uint32_t*>(argument);
  switch (request) {
    case 0xC0084401:
      return Allocate(words);
    case 0xC0084402:
      return Free(words);
    case 0xC0084403:
      return Sync(words);
    case 0x80044404:
      *word = 0x10 | static_cast<uint32_t>(mock::CurrentSettings().vivado_cores);  // And a softmax.
      return 0;
    case 0x80084405:
      *words = mock::CurrentSettings().fingerprint;
      return 0;
    case 0xC0084406:
      return Run(words);
    case 0x80044408:
      *word = mock::ReadRegister(*word);
      return 0;
    default:
      return ENOTTY;
  }
}

}  // namespace

#pragma GCC visibility push(default)

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
extern "C" int open(const char* path, int flags, ...) {
  if (std::string_view(path) == "/dev/dpu") {
    errno = ENOENT;  // A real one stays out of the tests.
    if (mock::CurrentSettings().vivado_cores == 0) return -1;
    descriptor = memfd_create("dpu", 0);
    return ftruncate(descriptor, off_t{1} << 40) == 0 ? descriptor.load() : -1;
  }
  va_list arguments;
  va_start(arguments, flags);
  const int mode = (flags & (O_CREAT | O_TMPFILE)) != 0 ? va_arg(arguments, int) : 0;
  va_end(arguments);
  return reinterpret_cast<decltype(&open)>(dlsym(RTLD_NEXT, "open"))(path, flags, mode);
}

extern "C" int ioctl(int file, unsigned long request, void* argument) {
  constexpr unsigned long kDriverType = 'D';
  if ((request >> 8 & 0xFF) != kDriverType || file != descriptor)
    return reinterpret_cast<decltype(&ioctl)>(dlsym(RTLD_NEXT, "ioctl"))(file, request, argument);
  const int code = Serve(request, argument);
  errno = code;
  return code == 0 ? 0 : -1;
}

#pragma GCC visibility pop
