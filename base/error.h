// The exceptions that dpuforge throws. Nothing in it aborts the process.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace dpuforge {

// A fault in a model, file, flag or device. The message names it, its cause and the way out.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A wrong call of a program, which then exits with 2 instead of 1.
class UsageError : public Error {
 public:
  using Error::Error;
};

// A broken invariant of ours.
class InternalError : public std::logic_error {
 public:
  template <class... Args>
  explicit InternalError(fmt::format_string<Args...> format, Args&&... args)
      : std::logic_error("internal error, please report it: " +
                         fmt::format(format, std::forward<Args>(args)...)) {}
};

// Calls `body`, and puts `where` in front of the message of an Error that it throws.
template <class Body>
decltype(auto) WithContext(std::string_view where, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", where, error.what());
  } catch (const Error& error) {
    throw Error("{}: {}", where, error.what());
  }
}

}  // namespace dpuforge
