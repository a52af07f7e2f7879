// A line of text as pixels.
#pragma once

#include <string_view>

#include "vision/image.h"

namespace dpuforge::vision {

// A grey image of that height, which is 255 where the letters cover it. The text is cut at
// `max_width`. A control character is a space, and one that the font lacks is an empty box.
[[nodiscard]] Image Letter(std::string_view text, int height, int max_width);

[[nodiscard]] bool FontHas(std::string_view text);

}  // namespace dpuforge::vision
