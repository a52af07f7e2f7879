// What Ultralytics' exporters say of a model in an ONNX file's metadata.
#pragma once

#include <map>
#include <string>

#include "xir/graph.h"

namespace dpuforge::vision {

// Records the class names and the preprocessing, and the task if the outputs are still those of its
// head. Other tools' metadata is left alone.
void AdoptUltralyticsMetadata(const std::map<std::string, std::string>& metadata, xir::Graph& graph);

}  // namespace dpuforge::vision
