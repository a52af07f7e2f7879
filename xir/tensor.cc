#include "xir/tensor.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace dpuforge::xir {
namespace {

constexpr std::array<std::string_view, 5> kKindNames = {"INT", "UINT", "XINT", "XUINT", "FLOAT"};

}  // namespace

std::string DataType::name() const {
  return fmt::format("{}{}", kKindNames[static_cast<size_t>(kind)], bits);
}

DataType ParseDataType(std::string_view name) {
  const std::string upper = ToUpper(name);
  for (size_t kind = 0; kind < kKindNames.size(); ++kind) {
    if (!upper.starts_with(kKindNames[kind])) continue;
    const auto bits = ParseNumber<uint8_t>(std::string_view(upper).substr(kKindNames[kind].size()));
    if (bits > 0) return {static_cast<DataType::Kind>(kind), bits.value_or(0)};
  }
  throw Error("'{}' is not a data type such as FLOAT32 or XINT8", name);
}

int64_t ElementCount(std::span<const int32_t> extents) {
  int64_t count = 1;
  for (const int32_t extent : extents)
    count = std::clamp<int64_t>(count * extent, 0, kMaxTensorBytes + 1);
  return count;
}

void CheckShape(const Shape& shape, DataType type) {
  if (shape.empty() || shape.size() > kMaxRank) {
    throw Error("a tensor has {} axes, but must have 1 to {}", shape.size(), kMaxRank);
  }
  if (std::ranges::min(shape) < 1) throw Error("shape {} has no elements", ListText(shape));
  if (ElementCount(shape) * type.bytes() > kMaxTensorBytes) {
    throw Error("a {} tensor of shape {} is past the limit of 2 GiB", type.name(), ListText(shape));
  }
}

}  // namespace dpuforge::xir
