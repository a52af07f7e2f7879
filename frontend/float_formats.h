// Every floating-point type is held and computed as float32.
#pragma once

#include <string>
#include <string_view>

namespace dpuforge::frontend {

// Converts the elements if `type` is "float64", "float16" or "bfloat16".
[[nodiscard]] std::string FloatsAsFloat32(std::string bytes, std::string_view type);

}  // namespace dpuforge::frontend
