// From a detector's rows of values to the objects in a picture.
#pragma once

#include "vision/head.h"

namespace dpuforge::vision {

[[nodiscard]] std::vector<Detection> FindObjects(const ObjectLayout& layout, const Task& task,
                                                 std::span<const Array> outputs,
                                                 const CellRows* passing,
                                                 const Placement& placement,
                                                 const PredictOptions& options);

[[nodiscard]] Work ObjectsWork(const ObjectLayout& layout, const Task& task,
                               const Signature& signature, bool has_passing,
                               const Placement& placement);

}  // namespace dpuforge::vision
