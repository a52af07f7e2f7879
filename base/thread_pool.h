#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace dpuforge {

// Runs loops on a fixed number of threads, of which the caller's is one.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 256;

  // 0 means one thread per core.
  explicit ThreadPool(int threads = 1);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls `body` for 0..count-1, in any order, and rethrows the first exception of any call.
  // One loop runs at a time: `body` must not use the pool.
  void ParallelFor(int count, FunctionRef<void(int)> body);

 private:
  void Serve();
  void TakeIndices();
  void Stop();

  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable started_;
  std::condition_variable finished_;
  const FunctionRef<void(int)>* body_ = nullptr;  // Null between loops.
  int count_ = 0;
  std::atomic<int> next_ = 0;
  int helping_ = 0;
  bool stopping_ = false;
  std::exception_ptr failure_;
};

}  // namespace dpuforge
