#include "cli/common/terminal.h"

#include <unistd.h>

#include <cstdio>
#include <new>
#include <string>

#include "base/text.h"
#include "cli/common/program.h"

namespace dpuforge::cli {
namespace {

struct Guard {
  FILE* stream;
  bool may_be_json;
  std::string held = {};  // A buffer may end within a character, so this waits for more.

  bool Write(std::string_view bytes) {
    held += bytes;
    size_t whole = held.size();
    while (whole > 0 && static_cast<unsigned char>(held[whole - 1]) > 0x7F) --whole;
    const std::string_view ready(held.data(), whole);
    const std::string text =
        may_be_json && FLAGS_json ? PrintableJson(ready) : PrintableLines(ready);
    held.erase(0, whole);
    return std::fputs(text.c_str(), stream) >= 0 && std::fflush(stream) == 0;
  }
};

FILE* Open(Guard& guard, int buffering) {
  const auto write = [](void* cookie, const char* bytes, size_t size) noexcept -> ssize_t {
    try {
      return static_cast<Guard*>(cookie)->Write({bytes, size}) ? static_cast<ssize_t>(size) : 0;
    } catch (const std::exception&) {
      return 0;
    }
  };
  FILE* stream = fopencookie(&guard, "w", {nullptr, write, nullptr, nullptr});
  if (stream == nullptr) throw std::bad_alloc();
  (void)std::setvbuf(stream, nullptr, buffering, BUFSIZ);
  return stream;
}

}  // namespace

void GuardTerminal() {
  // Never destroyed, since the streams are flushed after everything else has ended.
  static Guard& output = *new Guard{stdout, true};
  static Guard& errors = *new Guard{stderr, false};
  stdout = Open(output, isatty(STDOUT_FILENO) == 1 ? _IOLBF : _IOFBF);
  stderr = Open(errors, _IONBF);
}

}  // namespace dpuforge::cli
