// The C functions of the machine's own XRT, found at run time. All releases from 2.13 to 2.18 have
// them, so one build serves every board and needs nothing of XRT. A device is opened and loaded as
// XRT's own programs do it, and then driven with the calls that AMD's runtime makes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dpuforge::runtime::xrt {

inline constexpr unsigned kNoBuffer = ~0U;
inline constexpr unsigned kCacheable = 1U << 24;  // The lowest bits are the memory bank.
inline constexpr unsigned kCommandBuffer = 1U << 31;
inline constexpr int kToDevice = 0;
inline constexpr int kFromDevice = 1;

struct BufferProperties {
  uint32_t handle;
  uint32_t flags;
  uint64_t size;
  uint64_t address;
  int reserved;
};

// Those that return an int give 0, or on failure something else.
struct Core {
  int (*set_option)(const char* key, const char* value);
  void* (*open)(unsigned index);
  int (*close)(void* device);
  int (*loaded_design)(void* device, unsigned char* id);
  int (*load)(void* device, const void* xclbin);
  void* (*shim_of)(void* device);
};

struct Shim {
  int (*index_of)(void* shim, const char* core);  // Negative on failure.
  int (*open_context)(void* shim, const unsigned char* id, unsigned core, bool shared);
  int (*close_context)(void* shim, const unsigned char* id, unsigned core);
  // Null before 2.14.
  int (*set_read_range)(void* shim, uint32_t core, uint32_t first, uint32_t bytes);
  int (*read_register)(void* shim, uint32_t core, uint32_t offset, uint32_t* value);
  unsigned (*allocate)(void* shim, size_t bytes, int unused, unsigned flags);
  void (*free)(void* shim, unsigned buffer);
  void* (*map)(void* shim, unsigned buffer, bool writable);
  int (*unmap)(void* shim, unsigned buffer, void* mapping);
  int (*properties)(void* shim, unsigned buffer, BufferProperties* properties);
  int (*sync)(void* shim, unsigned buffer, int direction, size_t bytes, size_t offset);
  int (*submit)(void* shim, unsigned buffer);
  int (*wait)(void* shim, int milliseconds);  // For any command of this shim.
};

// Throws NoDevice if XRT is not installed.
[[nodiscard]] Core LoadCore();

// Opening a device brings these in. Throws Error if one is missing.
[[nodiscard]] Shim FindShim();

}  // namespace dpuforge::runtime::xrt
