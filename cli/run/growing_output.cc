#include "cli/run/growing_output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"

namespace dpuforge::cli {

void AppendDurably(std::string_view text, std::string_view ending) {
  struct stat file = {};
  const bool rewinds = fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode) &&
                       (fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND) == 0;
  const std::string bytes = std::string(text).append(rewinds ? ending : "");
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
      std::fflush(stdout) != 0)
    throw Error("cannot write to standard output");
  if (!rewinds) return;
  const off_t end = lseek(STDOUT_FILENO, -std::ssize(ending), SEEK_CUR) + std::ssize(ending);
  if (ftruncate(STDOUT_FILENO, end) != 0) throw Error("cannot write to standard output");
  fdatasync(STDOUT_FILENO);
}

}  // namespace dpuforge::cli
