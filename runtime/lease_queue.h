#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>

#include "base/fork.h"

namespace dpuforge::runtime {

// How many frames are in flight on hardware, unless the user says. Each one takes device memory.
[[nodiscard]] constexpr int UsualFrames(int threads, int dpu_cores) {
  return std::min(std::max(threads, dpu_cores + 1), 8);
}

// Lends numbered things, such as lanes, to threads in the order in which they ask.
class LeaseQueue {
 public:
  static constexpr int kMax = 64;

  // In a forked child all are free again.
  explicit LeaseQueue(int count);

  class Lease {
   public:
    // Waits for the lowest free slot.
    explicit Lease(LeaseQueue& queue);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    [[nodiscard]] int index() const { return index_; }

   private:
    LeaseQueue& queue_;
    int index_;
  };

 private:
  struct Waiter;

  std::mutex mutex_;
  uint64_t free_;
  Waiter* waiting_ = nullptr;  // A list through their stacks.
  AfterFork after_fork_;
};

}  // namespace dpuforge::runtime
