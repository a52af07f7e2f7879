#include "runtime/device/xrt_connection.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/text.h"

namespace dpuforge::runtime::xrt {
namespace {

using std::chrono::milliseconds;

constexpr uint32_t kFirstReadable = 0x10;
constexpr uint32_t kReadableBytes = 0x1F0;
constexpr milliseconds kLongestWait(100);

// A failure is a negative errno, or else -1 or another number with the cause in errno.
void Require(int result, std::string_view action, std::string_view advice) {
  if (result == 0) return;
  const int code = result < -1 ? -result : errno;
  throw Error("XRT cannot {} ({}); {}", action, std::generic_category().message(code), advice);
}

void* OpenFirstDevice(const Core& core) {
  // Before 2.14 only this opens the registers of a shared core. XRT reads it once, and complains of
  // a later change.
  static std::once_flag once;
  std::call_once(once, core.set_option, "Runtime.rw_shared", "true");
  std::string cause;
  try {
    if (void* device = core.open(0)) return device;
  } catch (const std::exception& error) {  // If XRT cannot load its second half.
    cause = fmt::format(" ({})", Trim(error.what()));
  }
  throw NoDevice(
      "XRT finds no device{}; load the DPU design (on a Kria: sudo xmutil loadapp APP), check that "
      "you "
      "may open /dev/dri/renderD*{}",
      cause,
      std::getenv("XILINX_XRT") == nullptr ? ", and set XILINX_XRT, which is /usr on AMD's images"
                                           : "");
}

}  // namespace

Connection::Connection()
    : core_(LoadCore()),
      device_(OpenFirstDevice(core_), core_.close),
      calls_(FindShim()),
      shim_(core_.shim_of(device_.get())) {}

Connection::~Connection() {
  for (const unsigned core : open_cores_) calls_.close_context(shim_, design_.data(), core);
}

void Connection::Load(const Xclbin& xclbin, const std::string& app_path) {
  DesignId loaded = {};
  if (core_.loaded_design(device_.get(), loaded.data()) != 0) loaded = {};
  RequireLoaded(xclbin, loaded, app_path);
  if (core_.load(device_.get(), xclbin.bytes.data()) != 0) {
    throw Error(
        "XRT cannot load '{}', for the reason that it has printed; stop programs that use another "
        "design, and check that this one is for this board",
        xclbin.path);
  }
  design_ = xclbin.id;
}

unsigned Connection::OpenCore(const std::string& name) {
  const int index = calls_.index_of(shim_, name.c_str());
  if (index < 0 || index >= 32)  // A command's mask has no more bits.
    throw Error("XRT does not find {} in the loaded design; check the xclbin", name);
  Require(calls_.open_context(shim_, design_.data(), index, /*shared=*/true), "open " + name,
          "stop the program that has it for itself");
  open_cores_.push_back(index);
  // If this fails and is needed, the first register says so.
  if (calls_.set_read_range != nullptr)
    calls_.set_read_range(shim_, index, kFirstReadable, kReadableBytes);
  return index;
}

uint32_t Connection::Read(unsigned core, uint32_t offset) const {
  uint32_t value = 0;
  Require(calls_.read_register(shim_, core, offset, &value), "read a core's registers",
          "put rw_shared=true under [Runtime] in xrt.ini");
  return value;
}

// The driver wakes one waiter for each command that ends, and not always that command's. So one
// thread waits in the driver, and wakes all the others.
void Connection::Wait(FunctionRef<bool()> is_over, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  while (!is_over()) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return;
    if (is_watched_) {
      woken_.wait(lock);
      continue;
    }
    is_watched_ = true;
    lock.unlock();
    calls_.wait(shim_, static_cast<int>(std::min(left, kLongestWait).count()));
    lock.lock();
    is_watched_ = false;
    woken_.notify_all();
  }
}

Buffer::Buffer(std::shared_ptr<Connection> connection, size_t bytes, unsigned flags)
    : connection_(std::move(connection)),
      calls_(connection_->calls_),
      shim_(connection_->shim_),
      handle_(calls_.allocate(shim_, bytes, 0, flags)) {
  if (handle_ == kNoBuffer) throw Error("XRT cannot allocate it");
  BufferProperties properties = {};
  const bool placed =
      flags == kCommandBuffer || calls_.properties(shim_, handle_, &properties) == 0;
  void* mapping = placed ? calls_.map(shim_, handle_, /*writable=*/true) : nullptr;
  if (mapping == nullptr || mapping == MAP_FAILED) {
    calls_.free(shim_, handle_);
    throw Error("XRT cannot map it");
  }
  Place({static_cast<std::byte*>(mapping), bytes}, properties.address);
}

Buffer::~Buffer() {
  calls_.unmap(shim_, handle_, bytes().data());
  calls_.free(shim_, handle_);
}

void Buffer::Sync(int direction, int64_t offset, int64_t count) {
  Require(calls_.sync(shim_, handle_, direction, count, offset), "sync a buffer", "see `dmesg`");
}

void Buffer::Submit() { Require(calls_.submit(shim_, handle_), "start a job", "see `dmesg`"); }

}  // namespace dpuforge::runtime::xrt
