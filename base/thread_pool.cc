#include "base/thread_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace dpuforge {

ThreadPool::ThreadPool(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    throw UsageError("threads is {}; give 1 to {}, or 0 for one per core", threads, kMaxThreads);
  }
  if (threads == 0) {
    threads = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, kMaxThreads);
  }
  try {
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { Serve(); });
  } catch (const std::system_error& error) {
    Stop();
    throw Error("cannot start {} threads ({}); ask for fewer", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::ParallelFor(int count, FunctionRef<void(int)> body) {
  if (workers_.empty() || count <= 1) {
    for (int i = 0; i < count; ++i) body(i);
    return;
  }
  std::unique_lock lock(mutex_);
  body_ = &body;
  count_ = count;
  next_ = 0;
  lock.unlock();
  started_.notify_all();
  TakeIndices();
  lock.lock();
  finished_.wait(lock, [this] { return helping_ == 0; });
  body_ = nullptr;
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    started_.wait(lock, [this] { return stopping_ || (body_ != nullptr && next_ < count_); });
    if (stopping_) return;
    ++helping_;
    lock.unlock();
    TakeIndices();
    lock.lock();
    if (--helping_ == 0) finished_.notify_one();
  }
}

void ThreadPool::TakeIndices() {
  try {
    for (int i = next_++; i < count_; i = next_++) (*body_)(i);
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    next_ = count_;
  }
}

}  // namespace dpuforge
