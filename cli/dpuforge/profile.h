// The flag that every command with an estimate shares.
#pragma once

#include <array>

namespace dpuforge::cli {

[[nodiscard]] std::array<int, 2> CameraFromFlags();

}  // namespace dpuforge::cli
