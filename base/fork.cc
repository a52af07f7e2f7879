#include "base/fork.h"

#include <pthread.h>

#include <mutex>
#include <utility>

namespace dpuforge {
namespace {

struct Repairs {
  std::mutex mutex;
  std::list<std::function<void()>> all;
};

// Never destroyed, since a static object may outlive it otherwise.
Repairs& Global() {
  static Repairs* const repairs = [] {
    pthread_atfork([] { Global().mutex.lock(); }, [] { Global().mutex.unlock(); },
                   [] {
                     for (const auto& repair : Global().all) repair();
                     Global().mutex.unlock();
                   });
    return new Repairs();
  }();
  return *repairs;
}

}  // namespace

AfterFork::AfterFork(std::function<void()> repair) {
  const std::scoped_lock lock(Global().mutex);
  entry_ = Global().all.insert(Global().all.end(), std::move(repair));
}

AfterFork::~AfterFork() {
  const std::scoped_lock lock(Global().mutex);
  Global().all.erase(entry_);
}

}  // namespace dpuforge
