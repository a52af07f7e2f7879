// Lets the runner end in good order. Some drivers free no memory of a program that just dies.
#pragma once

namespace dpuforge::cli {

// After this, Ctrl-C, a request to end or a lost terminal makes every source end at its next frame,
// and the same signal again ends the program at once. Writing to a closed pipe only fails.
void NoteSignals();

[[nodiscard]] bool WasAskedToEnd();

// Throws Error if it was.
void RequireNotAskedToEnd();

// If the reader of the output has gone, ends the program without a word, as is usual.
void EndIfPipeIsClosed();

}  // namespace dpuforge::cli
