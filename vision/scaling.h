// Scales a picture to the part of an input that shows it.
#pragma once

#include "base/function_ref.h"
#include "op_registry/effort.h"
#include "vision/image.h"
#include "vision/placement.h"

namespace dpuforge::vision {

// Gets each row of that part in turn, in the picture's type. A row has the picture's channels,
// except that colour becomes grey with `to_grey`. Its pixels lie `step` values apart.
using RowSink = FunctionRef<void(int row, const void* values, int64_t step)>;

// With `antialias` it scales as torchvision's bilinear Resize does, and otherwise as OpenCV's.
void Scale(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey,
           RowSink sink);

// Of that. It does not read the pixels.
[[nodiscard]] Work ScalingWork(const Pixels& pixels, const Placement& placement, bool antialias,
                               bool to_grey);

}  // namespace dpuforge::vision
