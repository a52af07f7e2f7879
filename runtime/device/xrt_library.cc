#include "runtime/device/xrt_library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "runtime/device/device.h"

namespace dpuforge::runtime::xrt {
namespace {

constexpr const char* kLibrary = "libxrt_coreutil.so.2";

// It becomes whichever pointer to a function it is stored in.
struct Symbol {
  void* address;

  template <class Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address);
  }
};

Symbol Optional(const char* name) { return {dlsym(RTLD_DEFAULT, name)}; }

Symbol Required(const char* name) {
  const Symbol symbol = Optional(name);
  if (symbol.address == nullptr)
    throw Error("this machine's XRT has no {}; dpuforge needs a release from 2.13 to 2.18", name);
  return symbol;
}

}  // namespace

Core LoadCore() {
  const auto load = [](const std::string& path) {
    return dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr;
  };
  const char* root = std::getenv("XILINX_XRT");
  if ((root == nullptr || !load(fmt::format("{}/lib/{}", root, kLibrary))) && !load(kLibrary)) {
    throw NoDevice("cannot use XRT: {}; install it, or set XILINX_XRT to the folder that it is in",
                   dlerror());
  }
  return {.set_option = Required("xrtIniStringSet"),
          .open = Required("xrtDeviceOpen"),
          .close = Required("xrtDeviceClose"),
          .loaded_design = Required("xrtDeviceGetXclbinUUID"),
          .load = Required("xrtDeviceLoadXclbin"),
          .shim_of = Required("xrtDeviceToXclDevice")};
}

Shim FindShim() {
  return {.index_of = Required("xclIPName2Index"),
          .open_context = Required("xclOpenContext"),
          .close_context = Required("xclCloseContext"),
          .set_read_range = Optional("xclIPSetReadRange"),
          .read_register = Required("xclRegRead"),
          .allocate = Required("xclAllocBO"),
          .free = Required("xclFreeBO"),
          .map = Required("xclMapBO"),
          .unmap = Required("xclUnmapBO"),
          .properties = Required("xclGetBOProperties"),
          .sync = Required("xclSyncBO"),
          .submit = Required("xclExecBuf"),
          .wait = Required("xclExecWait")};
}

}  // namespace dpuforge::runtime::xrt
