#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace dpuforge::runtime {

// Lends numbered things, such as cores, to threads in the order in which they ask.
class Slots {
 public:
  using Mask = uint64_t;
  static constexpr int kMax = 64;

  explicit Slots(int count) : free_(~Mask{0} >> (kMax - count)) {}

  class Lease {
   public:
    // Waits for the lowest free slot among `wanted`, which must hold one that exists.
    explicit Lease(Slots& slots, Mask wanted = ~Mask{0});
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    [[nodiscard]] int index() const { return index_; }

   private:
    Slots& slots_;
    int index_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Mask free_;
  // Without turns, a thread that returns a slot would take it again before a sleeper wakes.
  uint64_t next_turn_ = 0;
  uint64_t current_turn_ = 0;
};

}  // namespace dpuforge::runtime
