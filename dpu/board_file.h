// A board.json: what `dpuforge-run --self_test --json` found, as a target for the compiler.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

inline constexpr std::string_view kBoardFormatKey = "dpuforge_board_format";
inline constexpr int kBoardFormat = 1;

// A case may freeze the whole board. So before it starts, the file is written up to the first of
// these, and the second is what then completes it.
inline constexpr std::string_view kOpenOutcome = R"("outcome":)";
inline constexpr std::string_view kFrozenEnding = "\"failed\"}]}\n";

// Even a damaged one.
[[nodiscard]] bool IsBoardFile(std::string_view text);

// With the ending that a frozen board could not write.
[[nodiscard]] std::string WholeBoardFile(std::string_view text);

[[nodiscard]] Error DamagedBoardFile(const std::string& path, const std::exception& cause);

// Throws Error, naming `path`, if the file is damaged or tells of a DPU that does not work.
[[nodiscard]] Target ReadBoardFile(std::string_view text, const std::string& path);

}  // namespace dpuforge::dpu
