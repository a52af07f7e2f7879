// Keeps a device's cores busy with the jobs of many threads.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace dpuforge::runtime {

using CoreMask = uint64_t;
inline constexpr int kMaxCores = 64;

// Each core has a thread that starts its jobs and waits for them. If their owners had to wake for
// that, the core would stand still until a thread that computes had used up its time slice.
class CoreQueue {
 public:
  explicit CoreQueue(int cores);
  CoreQueue(const CoreQueue&) = delete;
  CoreQueue& operator=(const CoreQueue&) = delete;
  ~CoreQueue();

  // Calls `job`, perhaps on another thread, with the first of `cores` to be free. Jobs start in the
  // order in which they come. Throws what `job` throws.
  void Run(CoreMask cores, FunctionRef<void(int core)> job);

 private:
  struct Request;

  void Execute(Request& request, int core, std::unique_lock<std::mutex>& lock);
  void Serve(int core);
  void Stop();

  std::mutex mutex_;
  std::condition_variable changed_;
  CoreMask idle_;
  std::thread::id last_caller_;
  int streak_;
  Request* waiting_ = nullptr;  // A list through the callers' stacks.
  bool stopping_ = false;
  std::vector<std::thread> servers_;
};

}  // namespace dpuforge::runtime
