#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fork.h"
#include "base/function_ref.h"

namespace dpuforge {

// Runs loops on a fixed number of threads, of which the caller's is one. In a forked child it
// starts its threads again when a loop needs them.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 256;

  // Those that this process may use, up to `kMaxThreads`.
  [[nodiscard]] static int Processors();

  // 0 means one thread per processor.
  explicit ThreadPool(int threads = 1);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const;

  // Calls `body` for 0..count-1, in any order, and rethrows the first exception of any call.
  // One loop runs at a time: `body` must not use the pool.
  //
  // Each thread starts on its own stretch of the indices. Loops that go through a picture in the
  // same direction therefore find their data in the cache of the core that wrote it.
  void ParallelFor(int count, FunctionRef<void(int)> body);

  // The same, lending each call `scratch_bytes` of uninitialised memory that start on a cache line.
  // This allocates only if no earlier loop has asked for as much.
  void ParallelFor(int count, int64_t scratch_bytes, FunctionRef<void(int, std::byte*)> body);

 private:
  struct Share;

  void Start();
  void ForgetWorkers();
  void Serve(int thread);
  void TakeIndices(int thread);
  void Await(FunctionRef<bool()> condition);
  void Wake();
  void Stop();

  std::vector<std::thread> workers_;
  std::vector<Share> shares_;  // One for each thread; the caller's is the first.
  int64_t scratch_bytes_ = 0;
  const FunctionRef<void(int, std::byte*)>* body_ = nullptr;
  std::atomic<uint64_t> loop_ = 0;  // Counts starts and ends, so it is odd while a loop is open.
  std::atomic<int> helping_ = 0;
  std::atomic<int> sleeping_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::exception_ptr failure_;
  AfterFork after_fork_{[this] { ForgetWorkers(); }};
};

}  // namespace dpuforge
