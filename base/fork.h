// A forked child has only the thread that forked. Whatever the others held stays held.
#pragma once

#include <functional>
#include <list>

namespace dpuforge {

// While it exists, each forked child calls `repair` before `fork` returns there. That must not
// throw, block or start a thread. Declare it after the members that it repairs.
class AfterFork {
 public:
  explicit AfterFork(std::function<void()> repair);
  AfterFork(const AfterFork&) = delete;
  AfterFork& operator=(const AfterFork&) = delete;
  ~AfterFork();

 private:
  std::list<std::function<void()>>::iterator entry_;
};

}  // namespace dpuforge
