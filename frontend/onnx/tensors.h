// The tensors that an ONNX model stores, in itself or in files beside it.
#pragma once

#include <onnx.pb.h>

#include <string>

#include "op_registry/numeric/array.h"

namespace dpuforge::frontend::onnx {

// External data must lie in the folder of `model_path`.
[[nodiscard]] Array ReadTensor(const ::onnx::TensorProto& tensor, const std::string& model_path);

}  // namespace dpuforge::frontend::onnx
