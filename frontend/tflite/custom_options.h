// The options of a custom operator, which are a FlexBuffers map.
#pragma once

#include <cstdint>
#include <span>

#include "xir/attrs.h"

namespace dpuforge::frontend::tflite {

// Its numbers and truth values, as doubles. Empty if the bytes are no such map.
[[nodiscard]] xir::Attrs ReadNumbers(std::span<const uint8_t> bytes);

}  // namespace dpuforge::frontend::tflite
