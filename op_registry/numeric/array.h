// Tensors with values, and the C++ types of their elements.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "xir/graph.h"

namespace dpuforge {

// Dense and row-major. Unlike a tensor in a graph, it may have rank 0.
struct Array {
  Array() = default;
  Array(xir::Shape shape, xir::DataType type)
      : shape(std::move(shape)), type(type), data(elements() * type.bytes(), '\0') {}

  xir::Shape shape;
  xir::DataType type;
  std::string data;

  [[nodiscard]] int64_t elements() const;

  template <class T>
  [[nodiscard]] std::span<T> values() {
    return {reinterpret_cast<T*>(data.data()), data.size() / sizeof(T)};
  }
  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }
};

// The same in memory that someone else owns.
struct ArrayView {
  ArrayView(xir::Shape shape, xir::DataType type, const void* data)
      : shape(std::move(shape)), type(type), data(data) {}
  ArrayView(const Array& array) : ArrayView(array.shape, array.type, array.data.data()) {}

  xir::Shape shape;
  xir::DataType type;
  const void* data;
};

[[nodiscard]] inline std::vector<ArrayView> ViewsOf(const std::vector<Array>& arrays) {
  return {arrays.begin(), arrays.end()};
}

// NumPy's name of a type ("float32", "bool"), and back. Fixed-point data is "int8".
[[nodiscard]] std::string NumpyName(xir::DataType type);
[[nodiscard]] xir::DataType FromNumpyName(std::string_view name);

// Calls `body` with a value of the C++ type that holds one element.
template <class Body>
auto DispatchType(xir::DataType type, const Body& body) {
  if (type == xir::kFloat32) return body(float{});
  if (type == xir::kInt64) return body(int64_t{});
  if (type == xir::kInt32) return body(int32_t{});
  if (type == xir::kInt16) return body(int16_t{});
  if (type == xir::kInt8 || type == xir::kFixed8) return body(int8_t{});
  if (type == xir::kUint8 || type == xir::kBool) return body(uint8_t{});
  throw Error("tensors of type {} are not supported", type.name());
}

[[nodiscard]] inline bool IsConstant(const xir::Op& op) {
  return op.type() == "const" || op.type() == "const-fix";
}

// The bytes of a constant. Throws Error if they are missing, as they are inside a compiled
// subgraph until they are recovered.
[[nodiscard]] const xir::Bytes& ConstantBytes(const xir::Op& op);

template <class T>
[[nodiscard]] std::span<const T> ConstantValues(const xir::Op& op) {
  return ConstantBytes(op).as<T>();
}

// The elements of a constant of any type.
[[nodiscard]] std::vector<double> ConstantNumbers(const xir::Op& op);

}  // namespace dpuforge
