#pragma once

#include <fmt/core.h>

#include "base/text.h"

namespace dpuforge::data {

// Tells the user, on standard error, of data that is left out.
template <class... Args>
void Note(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print(stderr, "note: {}\n", Printable(fmt::format(format, std::forward<Args>(args)...)));
}

}  // namespace dpuforge::data
