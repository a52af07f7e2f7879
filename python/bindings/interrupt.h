// Lets Ctrl-C stop long work in C++. Python only notes a signal, and runs its handler when asked.
#pragma once

#include <nanobind/nanobind.h>

#include <ctime>
#include <exception>

#include "base/fork.h"
#include "base/interrupt.h"

namespace dpuforge::python {

// Not a std::exception, so that nothing on the way up takes it for a fault and rewords it.
struct Interrupted {
  std::exception_ptr python_error;
};

inline unsigned long main_thread = 0;  // The only one in which Python runs handlers.

inline void CheckSignals() {
  constexpr int64_t kPeriodNanoseconds = 50'000'000;  // Taking the GIL can mean waiting for it.
  static int64_t next = 0;
  if (PyThread_get_thread_ident() != main_thread) return;
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  if (now < next) return;
  next = now + kPeriodNanoseconds;
  const nanobind::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0)
    throw Interrupted{std::make_exception_ptr(nanobind::python_error())};
}

inline void BindInterrupts() {
  main_thread = nanobind::cast<unsigned long>(
      nanobind::module_::import_("threading").attr("main_thread")().attr("ident"));
  static const AfterFork after_fork([] { main_thread = PyThread_get_thread_ident(); });
  SetInterruptCheck(CheckSignals);
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Interrupted& interrupted) {
      try {
        std::rethrow_exception(interrupted.python_error);
      } catch (nanobind::python_error& error) {
        error.restore();
      }
    }
  });
}

}  // namespace dpuforge::python
