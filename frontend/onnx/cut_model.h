#pragma once

#include <onnx.pb.h>

#include "frontend/cut.h"

namespace dpuforge::frontend::onnx {

// Makes the named tensors, or those of the named nodes, the graph's outputs, and removes the nodes
// that they do not need.
void EndAt(::onnx::GraphProto& graph, const Names& names);

}  // namespace dpuforge::frontend::onnx
