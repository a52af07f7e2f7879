// A prediction as JSON and as text.
#pragma once

#include <dpuforge/prediction.h>

#include <nlohmann/json.hpp>

#include "vision/task.h"

namespace dpuforge::vision {

// An object with the picture's `width` and `height`, and `detections`, `top` or `regions`.
[[nodiscard]] nlohmann::ordered_json ToJson(const Prediction& prediction, const Task& task);

// A line for each entry of such an object, in which names cannot steer a terminal.
[[nodiscard]] std::string ToText(const nlohmann::ordered_json& described);

}  // namespace dpuforge::vision
