#include "runtime/slots.h"

#include <bit>
#include <condition_variable>
#include <utility>

namespace dpuforge::runtime {

struct Slots::Waiter {
  Waiter* next = nullptr;
  int slot = -1;
  std::condition_variable served = {};
};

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
