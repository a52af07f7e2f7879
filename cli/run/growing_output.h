// Standard output for a text that must outlast a board which freezes while it is being written.
#pragma once

#include <string_view>

namespace dpuforge::cli {

// Writes `text` through to the disk. In a file, `ending` then follows it until the next call, so
// that the file is whole at all times. Throws Error if it cannot be written.
void AppendDurably(std::string_view text, std::string_view ending = {});

}  // namespace dpuforge::cli
