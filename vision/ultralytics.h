// What Ultralytics' exporters say of a model in an ONNX file's metadata.
#pragma once

#include <map>
#include <string>

#include "xir/graph.h"

namespace dpuforge::vision {

using Metadata = std::map<std::string, std::string>;

// The input's shape in training, for an export that leaves it open. Empty if it is not stated.
[[nodiscard]] xir::Shape UltralyticsInputShape(const Metadata& metadata);

// Records the class names and the preprocessing, and the task if the outputs are still those of its
// head. Other tools' metadata is left alone.
void AdoptUltralyticsMetadata(const Metadata& metadata, xir::Graph& graph);

}  // namespace dpuforge::vision
