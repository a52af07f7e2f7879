#include "cli/run/signals.h"

#include <atomic>
#include <csignal>
#include <cstdio>

#include "base/error.h"

namespace dpuforge::cli {
namespace {

std::atomic<int> noted = 0;

}  // namespace

void NoteSignals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = [](int received) { noted = received; };
    action.sa_flags = static_cast<int>(SA_RESTART | (number == SIGPIPE ? 0 : SA_RESETHAND));
    sigaction(number, &action, nullptr);
  }
}

bool WasAskedToEnd() { return noted != 0 && noted != SIGPIPE; }

void RequireNotAskedToEnd() {
  if (WasAskedToEnd()) throw Error("the run was stopped before its end");
}

void EndIfPipeIsClosed() {
  if (noted != SIGPIPE || std::ferror(stdout) == 0) return;
  (void)std::signal(SIGPIPE, SIG_DFL);
  (void)std::raise(SIGPIPE);
}

}  // namespace dpuforge::cli
