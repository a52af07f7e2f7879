#include "runtime/device/core_queue.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace dpuforge::runtime {
namespace {

constexpr int kAloneAfter = 8;  // Jobs in a row.

// From Linux 6.12 on, a thread with a short time slice runs as soon as it wakes. Earlier kernels
// favour a thread that mostly sleeps anyway, and ignore this.
void AskForShortSlices() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes = {};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  attributes.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

struct CoreQueue::Request {
  CoreMask cores;
  FunctionRef<void(int)> job;
  Request* next = nullptr;
  std::exception_ptr failure = nullptr;
  bool done = false;
  std::condition_variable finished = {};
};

CoreQueue::CoreQueue(int cores)
    : idle_(~CoreMask{0} >> (kMaxCores - cores)),
      last_caller_(std::this_thread::get_id()),
      streak_(kAloneAfter) {
  try {
    for (int core = 0; core < cores; ++core) servers_.emplace_back([this, core] { Serve(core); });
  } catch (const std::system_error& error) {
    Stop();
    throw Error("cannot start a thread for each core of the DPU ({}); raise `ulimit -u`",
                error.what());
  }
}

CoreQueue::~CoreQueue() { Stop(); }

void CoreQueue::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& server : servers_) server.join();
}

void CoreQueue::Run(CoreMask cores, FunctionRef<void(int)> job) {
  Request request = {cores, job};
  std::unique_lock lock(mutex_);
  // A thread that has the device to itself saves the two wake-ups.
  const std::thread::id caller = std::this_thread::get_id();
  streak_ = std::exchange(last_caller_, caller) == caller ? std::min(streak_ + 1, kAloneAfter) : 0;
  if (streak_ == kAloneAfter && waiting_ == nullptr && (idle_ & cores) != 0) {
    Execute(request, std::countr_zero(idle_ & cores), lock);
    if (waiting_ != nullptr) changed_.notify_all();
  } else {
    Request** end = &waiting_;
    while (*end != nullptr) end = &(*end)->next;
    *end = &request;
    if ((idle_ & cores) != 0) changed_.notify_all();
    request.finished.wait(lock, [&] { return request.done; });
  }
  if (request.failure) std::rethrow_exception(request.failure);
}

void CoreQueue::Execute(Request& request, int core, std::unique_lock<std::mutex>& lock) {
  idle_ &= ~(CoreMask{1} << core);
  lock.unlock();
  try {
    request.job(core);
  } catch (...) {
    request.failure = std::current_exception();
  }
  lock.lock();
  idle_ |= CoreMask{1} << core;
}

void CoreQueue::Serve(int core) {
  AskForShortSlices();
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    Request** link = &waiting_;
    while (*link != nullptr && ((*link)->cores & idle_ & CoreMask{1} << core) == 0)
      link = &(*link)->next;
    if (*link == nullptr) {
      changed_.wait(lock);
      continue;
    }
    Request& request = **link;
    *link = request.next;
    Execute(request, core, lock);
    request.done = true;
    request.finished.notify_one();
  }
}

}  // namespace dpuforge::runtime
