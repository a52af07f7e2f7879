#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"

namespace dpuforge {
namespace {

constexpr size_t kCacheLine = 64;
// A layer may take less time than waking a thread does, so a thread polls this long first.
constexpr std::chrono::microseconds kPollingTime(200);
constexpr int kPollsPerYield = 64;

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

struct alignas(kCacheLine) ThreadPool::Share {
  std::atomic<int64_t> next = 0;
  int64_t end = 0;
  std::unique_ptr<std::byte[]> storage;
  std::byte* scratch = nullptr;
};

int ThreadPool::Processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return kMaxThreads;  // Too many for it.
  return std::min(CPU_COUNT(&allowed), kMaxThreads);
}

ThreadPool::ThreadPool(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    throw UsageError("threads is {}; give 1 to {}, or 0 for one per core", threads, kMaxThreads);
  }
  if (threads == 0) threads = Processors();
  shares_ = std::vector<Share>(threads);
  try {
    Start();
  } catch (...) {
    Stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { Stop(); }

int ThreadPool::threads() const { return static_cast<int>(shares_.size()); }

void ThreadPool::Start() {
  try {
    for (int i = static_cast<int>(workers_.size()) + 1; i < threads(); ++i)
      workers_.emplace_back([this, i] { Serve(i); });
  } catch (const std::system_error& error) {
    throw Error("cannot start {} threads ({}); ask for fewer", threads(), error.what());
  }
}

// Destroying these would wait for threads that the child does not have, so they are overwritten.
void ThreadPool::ForgetWorkers() {
  for (std::thread& worker : workers_) std::construct_at(&worker);
  workers_.clear();
  std::construct_at(&mutex_);
  std::construct_at(&changed_);
  std::construct_at(&failure_);
  loop_ = 0;
  helping_ = 0;
  sleeping_ = 0;
}

void ThreadPool::Stop() {
  stopping_ = true;
  Wake();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Await(FunctionRef<bool()> condition) {
  if (condition()) return;
  const auto deadline = std::chrono::steady_clock::now() + kPollingTime;
  while (std::chrono::steady_clock::now() < deadline) {
    for (int poll = 0; poll < kPollsPerYield; ++poll) {
      if (condition()) return;
      Pause();
    }
    std::this_thread::yield();  // There may be more threads than cores.
  }
  std::unique_lock lock(mutex_);
  ++sleeping_;
  changed_.wait(lock, condition);
  --sleeping_;
}

void ThreadPool::Wake() {
  if (sleeping_ == 0) return;
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
}

void ThreadPool::ParallelFor(int count, FunctionRef<void(int)> body) {
  ParallelFor(count, 0, [&](int index, std::byte* /*scratch*/) { body(index); });
}

void ThreadPool::ParallelFor(int count, int64_t scratch_bytes,
                             FunctionRef<void(int, std::byte*)> body) {
  if (scratch_bytes > scratch_bytes_) {
    for (Share& share : shares_) {
      size_t space = scratch_bytes + kCacheLine;
      share.storage = std::make_unique_for_overwrite<std::byte[]>(space);
      void* start = share.storage.get();
      share.scratch = static_cast<std::byte*>(std::align(kCacheLine, scratch_bytes, start, space));
    }
    scratch_bytes_ = scratch_bytes;
  }
  if (threads() == 1 || count <= 1) {
    for (int i = 0; i < count; ++i) {
      CheckInterrupt();
      body(i, shares_[0].scratch);
    }
    return;
  }
  Start();
  body_ = &body;
  int64_t first = 0;
  for (int64_t thread = 0; Share& share : shares_) {
    share.next.store(first, std::memory_order_relaxed);
    first = share.end = (++thread * count + threads() - 1) / threads();
  }
  ++loop_;
  Wake();
  TakeIndices(0);
  ++loop_;
  Await([this] { return helping_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::Serve(int thread) {
  for (uint64_t served = 0;;) {
    uint64_t loop = 0;
    Await([&] {
      loop = loop_;
      return stopping_ || (loop % 2 == 1 && loop != served);
    });
    if (stopping_) return;
    served = loop;
    ++helping_;
    if (loop_ == loop) TakeIndices(thread);  // Otherwise the caller has not waited for this thread.
    if (--helping_ == 0) Wake();
  }
}

void ThreadPool::TakeIndices(int thread) {
  try {
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(thread + turn) % shares_.size()];
      for (int64_t i = share.next++; i < share.end; i = share.next++) {
        if (thread == 0) CheckInterrupt();
        (*body_)(static_cast<int>(i), shares_[thread].scratch);
      }
    }
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    for (Share& share : shares_) share.next = share.end;
  }
}

}  // namespace dpuforge
