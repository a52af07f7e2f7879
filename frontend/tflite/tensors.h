// The types, grids and stored values of a TFLite model's tensors.
#pragma once

#include "frontend/algebra/value.h"
#include "frontend/tflite/file.h"

namespace dpuforge::frontend::tflite {

inline constexpr int kMaxRank = 8;

// A quantized tensor is imported as its real values.
struct TensorInfo {
  TensorInfo(File& file, const schema::Tensor& tensor);

  [[nodiscard]] bool is_quantized() const { return !steps.empty(); }
  // Each has one number, or lies along the tensor's quantized axis.
  [[nodiscard]] Value Step(Builder& builder) const;
  [[nodiscard]] Value Zero(Builder& builder) const;

  Shape shape;
  std::string_view numpy_name;
  xir::DataType stored;  // float32 for every floating-point type, and int8 for int4.
  std::vector<float> steps;
  std::vector<float> zeros;
  int axis = 0;
};

// Nothing if the tensor has no stored values. `digest` is increased by theirs.
[[nodiscard]] OptionalValue ReadConstant(File& file, const schema::Tensor& tensor, Builder& builder,
                                         uint64_t& digest);

}  // namespace dpuforge::frontend::tflite
