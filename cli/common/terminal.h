// Names come from files, and must not steer the terminal on which they are printed.
#pragma once

namespace dpuforge::cli {

// From now on, no control character but the line feed passes `stdout` or `stderr`, whoever prints
// it. With --json, those on `stdout` become escapes that keep their value.
void GuardTerminal();

}  // namespace dpuforge::cli
