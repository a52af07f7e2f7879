// One node of an ONNX graph, as its import rule sees it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/algebra/shapes.h"
#include "frontend/node_inputs.h"

namespace dpuforge::frontend::onnx {

// An element type by its number in TensorProto.
struct ElementType {
  std::string_view numpy_name;
  xir::DataType held_as;
};
[[nodiscard]] ElementType ElementTypeOf(int64_t code);

struct Node : NodeInputs {
  int opset;
  size_t output_count;
  xir::Attrs attrs = {};  // Each is an int64, a double, a string, or a list of one of them.
  xir::Map<Value> tensors = {};

  [[nodiscard]] bool Has(std::string_view name) const { return attrs.Has(name); }
  // Without a fallback, each throws Error if the attribute is absent.
  [[nodiscard]] int64_t Int(std::string_view name,
                            std::optional<int64_t> fallback = std::nullopt) const;
  [[nodiscard]] bool Flag(std::string_view name, bool fallback = false) const {
    return Int(name, fallback ? 1 : 0) != 0;
  }
  [[nodiscard]] double Real(std::string_view name, double fallback) const {
    return attrs.Get(name, fallback);
  }
  [[nodiscard]] std::string Text(std::string_view name, const std::string& fallback) const {
    return attrs.Get(name, fallback);
  }

  // The attribute, or else the constant input that took its place in a later opset. Empty if there
  // is neither.
  [[nodiscard]] Wholes WholeList(std::string_view name, size_t input = SIZE_MAX) const;
  [[nodiscard]] Ints IntList(std::string_view name, size_t input = SIZE_MAX) const;
  // The same, where the input may be computed.
  [[nodiscard]] Values ScalarList(std::string_view name, size_t input) const;
  [[nodiscard]] Extents ExtentList(std::string_view name, size_t input) const;
};

}  // namespace dpuforge::frontend::onnx
