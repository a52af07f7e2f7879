// The description of a tensor. Its values live elsewhere.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "xir/attrs.h"

namespace dpuforge::xir {

struct DataType {
  // The values are those on the wire. kFixed is q * 2^-fix_point.
  enum class Kind : uint8_t { kInt, kUnsigned, kFixed, kUnsignedFixed, kFloat };

  Kind kind = Kind::kFloat;
  int bits = 32;

  [[nodiscard]] int bytes() const { return (bits + 7) / 8; }
  [[nodiscard]] std::string name() const;  // "FLOAT32"
  bool operator==(const DataType&) const = default;
};

inline constexpr DataType kFloat32 = {DataType::Kind::kFloat, 32};
inline constexpr DataType kFixed8 = {DataType::Kind::kFixed, 8};
inline constexpr DataType kInt8 = {DataType::Kind::kInt, 8};
inline constexpr DataType kInt16 = {DataType::Kind::kInt, 16};
inline constexpr DataType kInt32 = {DataType::Kind::kInt, 32};
inline constexpr DataType kInt64 = {DataType::Kind::kInt, 64};
inline constexpr DataType kUint8 = {DataType::Kind::kUnsigned, 8};
inline constexpr DataType kBool = {DataType::Kind::kUnsigned, 1};  // The format has no such kind.

// The inverse of `name()`, in either case.
[[nodiscard]] DataType ParseDataType(std::string_view name);

// Outermost first. The format has no scalars and no empty tensors.
using Shape = Ints;

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxTensorBytes = INT32_MAX;  // As in AMD's runtime.

// Throws Error unless an xmodel can hold such a tensor.
void CheckShape(const Shape& shape, DataType type);

// The product of some extents; it stops growing once it is past every limit.
[[nodiscard]] int64_t ElementCount(std::span<const int32_t> extents);

struct Tensor {
  std::string name;
  Shape shape;
  DataType type;
  Attrs attrs;

  [[nodiscard]] int64_t elements() const { return ElementCount(shape); }
  [[nodiscard]] int64_t bytes() const { return elements() * type.bytes(); }
  bool operator==(const Tensor&) const = default;
};

}  // namespace dpuforge::xir
