// Lets the program that hosts us stop long work, as Python must on Ctrl-C.
#pragma once

#include <cstddef>
#include <functional>

namespace dpuforge {

// `check` throws to stop the work. Any thread may call it, many times in a millisecond.
void SetInterruptCheck(void (*check)());

// Long loops call this at least a few times a second.
void CheckInterrupt();

// Is told how far long work has come. It may be empty.
using ProgressReport = std::function<void(size_t done, size_t total)>;

}  // namespace dpuforge
