// Draws a prediction into its picture.
#pragma once

#include <dpuforge/prediction.h>

#include "vision/image.h"

namespace dpuforge::vision {

// The result has 8 bits and colour. A deeper picture is spread over that range. Throws Error if the
// prediction is of a picture with another size.
[[nodiscard]] Image Draw(const Pixels& picture, const Prediction& prediction);

}  // namespace dpuforge::vision
