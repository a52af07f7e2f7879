// Tools that edit a model append their nodes, so a file may list them in any order.
#pragma once

#include <onnx.pb.h>

#include <vector>

#include "frontend/cut.h"

namespace dpuforge::frontend::onnx {

using Nodes = google::protobuf::RepeatedPtrField<::onnx::NodeProto>;

// Each node after those whose results it or its branches read, and otherwise as listed. Throws
// Error if they form a cycle.
[[nodiscard]] std::vector<const ::onnx::NodeProto*> ProducersFirst(const Nodes& nodes);

[[nodiscard]] std::vector<Links> LinksOf(const std::vector<const ::onnx::NodeProto*>& nodes);

}  // namespace dpuforge::frontend::onnx
