#include "base/interrupt.h"

#include <atomic>

namespace dpuforge {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

void SetInterruptCheck(void (*check)()) { interrupt_check = check; }

void CheckInterrupt() {
  if (const auto check = interrupt_check.load(std::memory_order_relaxed)) check();
}

}  // namespace dpuforge
