#include "frontend/onnx/node.h"

#include <map>

namespace dpuforge::frontend::onnx {

ElementType ElementTypeOf(int64_t code) {
  static const std::map<int64_t, ElementType> types = {
      {1, {"float32", xir::kFloat32}},  {2, {"uint8", xir::kUint8}},
      {3, {"int8", xir::kInt8}},        {5, {"int16", xir::kInt16}},
      {6, {"int32", xir::kInt32}},      {7, {"int64", xir::kInt64}},
      {9, {"bool", xir::kBool}},        {10, {"float16", xir::kFloat32}},
      {11, {"float64", xir::kFloat32}}, {16, {"bfloat16", xir::kFloat32}}};
  const auto found = types.find(code);
  if (found != types.end()) return found->second;
  throw Error(
      "string, complex, wide unsigned and sub-16-bit float tensors are not supported (element type "
      "{})",
      code);
}

int64_t Node::Int(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback ? attrs.Get(name, *fallback) : attrs.Get<int64_t>(name);
}

Wholes Node::WholeList(std::string_view name, size_t input) const {
  const OptionalValue tensor = OptionalInput(input);
  return tensor ? WholesOf(*tensor) : attrs.Get(name, Wholes());
}

Ints Node::IntList(std::string_view name, size_t input) const {
  return Narrowed(WholeList(name, input));
}

Values Node::ScalarList(std::string_view name, size_t input) const {
  Values values;
  if (const OptionalValue tensor = OptionalInput(input); tensor && !tensor->is_constant()) {
    for (const Value& item : Unbind(Reshape(Widen(*tensor), {-1}), 0))
      values.push_back(Settled(item));
    return values;
  }
  for (const int64_t value : WholeList(name, input)) values.push_back(Whole(builder, value));
  return values;
}

Extents Node::ExtentList(std::string_view name, size_t input) const {
  const OptionalValue tensor = OptionalInput(input);
  return tensor && !tensor->is_constant() ? ExtentsOf(*tensor) : Fixed(IntList(name, input));
}

}  // namespace dpuforge::frontend::onnx
