#include "runtime/slots.h"

#include <bit>

namespace dpuforge::runtime {

Slots::Lease::Lease(Slots& slots, Mask wanted) : slots_(slots) {
  std::unique_lock lock(slots.mutex_);
  const uint64_t turn = slots.next_turn_++;
  slots.changed_.wait(lock,
                      [&] { return slots.current_turn_ == turn && (slots.free_ & wanted) != 0; });
  index_ = std::countr_zero(slots.free_ & wanted);
  slots.free_ &= ~(Mask{1} << index_);
  ++slots.current_turn_;
  slots.changed_.notify_all();
}

Slots::Lease::~Lease() {
  const std::scoped_lock lock(slots_.mutex_);
  slots_.free_ |= Mask{1} << index_;
  slots_.changed_.notify_all();
}

}  // namespace dpuforge::runtime
