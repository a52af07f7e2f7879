#include "runtime/lease_queue.h"

#include <bit>
#include <condition_variable>
#include <memory>
#include <utility>

namespace dpuforge::runtime {

struct LeaseQueue::Waiter {
  Waiter* next = nullptr;
  int slot = -1;
  std::condition_variable served = {};
};

LeaseQueue::LeaseQueue(int count)
    : free_(~uint64_t{0} >> (kMax - count)), after_fork_([this, all = free_] {
        std::construct_at(&mutex_);
        free_ = all;
        waiting_ = nullptr;
      }) {}

LeaseQueue::Lease::Lease(LeaseQueue& queue) : queue_(queue) {
  std::unique_lock lock(queue.mutex_);
  if (queue.free_ != 0) {
    index_ = std::countr_zero(queue.free_);
    queue.free_ &= queue.free_ - 1;
    return;
  }
  Waiter waiter;
  Waiter** end = &queue.waiting_;
  while (*end != nullptr) end = &(*end)->next;
  *end = &waiter;
  waiter.served.wait(lock, [&] { return waiter.slot >= 0; });
  index_ = waiter.slot;
}

// The slot is handed on directly, or this thread would take it again before a sleeper wakes.
LeaseQueue::Lease::~Lease() {
  const std::scoped_lock lock(queue_.mutex_);
  if (queue_.waiting_ == nullptr) {
    queue_.free_ |= uint64_t{1} << index_;
    return;
  }
  Waiter& first = *std::exchange(queue_.waiting_, queue_.waiting_->next);
  first.slot = index_;
  first.served.notify_one();
}

}  // namespace dpuforge::runtime
