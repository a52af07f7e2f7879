// Makes XRT's `noop` device compute. The real library still parses the xclbin, finds the cores,
// allocates and builds the packets; these members of it are replaced by preloading.
#include <dlfcn.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_kernel.h>

#include <map>
#include <mutex>
#include <string_view>
#include <thread>

#include "tests/mock/silicon.h"

namespace {

namespace mock = dpuforge::mock;
using std::chrono::milliseconds;

struct Tables {
  std::mutex mutex;
  std::map<std::weak_ptr<xrt::bo_impl>, uint64_t, std::owner_less<>> addresses;
  std::map<const xrt::run_impl*, mock::Job> jobs;
};

Tables& TheTables() {
  static Tables& tables = *new Tables();
  return tables;
}

void Sweep() {
  const std::scoped_lock lock(TheTables().mutex);
  std::erase_if(TheTables().addresses, [](const auto& entry) {
    if (entry.first.expired()) mock::Free(entry.second);
    return entry.first.expired();
  });
}

mock::Job& JobOf(const xrt::run& run) {
  const std::scoped_lock lock(TheTables().mutex);
  return TheTables().jobs[run.get_handle().get()];
}

template <class Function>
Function* Real(const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol));
}

}  // namespace

uint64_t xrt::bo::address() const {
  mock::SetSweeper(Sweep);
  const std::scoped_lock lock(TheTables().mutex);
  uint64_t& address = TheTables().addresses[handle];
  if (address == 0) address = mock::Allocate(size());
  if (address == 0) throw std::bad_alloc();
  return address;
}

void xrt::bo::sync(xclBOSyncDirection dir, size_t sz, size_t offset) {
  std::byte* mapping = map<std::byte*>() + offset;
  if (dir == XCL_BO_SYNC_BO_TO_DEVICE) {
    mock::Write(address() + offset, mapping, sz);
  } else {
    mock::Read(address() + offset, mapping, sz);
  }
}

uint32_t xrt::kernel::read_register(uint32_t offset) const {
  // `noop` has no registers, but XRT's rule about shared cores comes before that complaint.
  static auto* const real =
      Real<uint32_t(const kernel*, uint32_t)>("_ZNK3xrt6kernel13read_registerEj");
  try {
    if (offset == 0x1F0) real(this, offset);
  } catch (const std::exception& error) {
    if (std::string_view(error.what()).find("shared") != std::string_view::npos) throw;
  }
  return mock::ReadRegister(offset);
}

void xrt::run::start() {
  static auto* const real_start = Real<void(run*)>("_ZN3xrt3run5startEv");
  static auto* const real_wait = Real<ert_cmd_state(const run*, const milliseconds&)>(
      "_ZNK3xrt3run4waitERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE");
  real_start(this);
  real_wait(this, milliseconds(0));
  // The packet as the driver got it, after XRT's last changes.
  mock::Job& job = JobOf(*this) = mock::DecodePacket(&get_ert_packet()->header);
  mock::Start(job);
}

ert_cmd_state xrt::run::state() const {
  const mock::Job& job = JobOf(*this);
  return job.fail_state != 0 ? static_cast<ert_cmd_state>(job.fail_state) : ERT_CMD_STATE_RUNNING;
}

// As newer XRT does, it says "timeout" of a job that is still running, and may say so early.
ert_cmd_state xrt::run::wait(const milliseconds& timeout) const {
  if (timeout.count() <= 0) throw std::runtime_error("mock: a wait with no end");
  const mock::Job& job = JobOf(*this);
  const auto limit = std::chrono::steady_clock::now() + std::min(timeout, milliseconds(50));
  if (job.fail_state == ERT_CMD_STATE_RUNNING || job.due > limit) {
    std::this_thread::sleep_until(limit);
    return ERT_CMD_STATE_TIMEOUT;
  }
  mock::Finish(job);
  return job.fail_state != 0 ? state() : ERT_CMD_STATE_COMPLETED;
}
