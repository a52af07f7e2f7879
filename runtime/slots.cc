#include "runtime/slots.h"

#include <bit>
#include <condition_variable>
#include <memory>
#include <utility>

namespace dpuforge::runtime {

struct Slots::Waiter {
  Waiter* next = nullptr;
  int slot = -1;
  std::condition_variable served = {};
};

Slots::Slots(int count)
    : free_(~uint64_t{0} >> (kMax - count)), after_fork_([this, all = free_] {
        std::construct_at(&mutex_);
        free_ = all;
        waiting_ = nullptr;
      }) {}

Slots::Lease::Lease(Slots& slots) : slots_(slots) {
  std::unique_lock lock(slots.mutex_);
  if (slots.free_ != 0) {
    index_ = std::countr_zero(slots.free_);
    slots.free_ &= slots.free_ - 1;
    return;
  }
  Waiter waiter;
  Waiter** end = &slots.waiting_;
  while (*end != nullptr) end = &(*end)->next;
  *end = &waiter;
  waiter.served.wait(lock, [&] { return waiter.slot >= 0; });
  index_ = waiter.slot;
}

// The slot is handed on directly, or this thread would take it again before a sleeper wakes.
Slots::Lease::~Lease() {
  const std::scoped_lock lock(slots_.mutex_);
  if (slots_.waiting_ == nullptr) {
    slots_.free_ |= uint64_t{1} << index_;
    return;
  }
  Waiter& first = *std::exchange(slots_.waiting_, slots_.waiting_->next);
  first.slot = index_;
  first.served.notify_one();
}

}  // namespace dpuforge::runtime
