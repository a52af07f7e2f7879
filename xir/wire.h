// Walks a Protobuf message without parsing it. Parsed, two bytes can become hundreds, so what has a
// limit is counted first.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace dpuforge::xir {

struct WireField {
  enum class Type : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };
  uint64_t number;
  Type type;
  std::string_view payload;  // Without tag and length.
};

inline std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// Takes the first field off `message`. At its end, or where it is damaged, it is left as it is.
inline std::optional<WireField> TakeField(std::string_view& message) {
  using enum WireField::Type;
  std::string_view rest = message;
  const uint64_t tag = TakeVarint(rest).value_or(0);
  const auto type = static_cast<WireField::Type>(tag & 7);
  std::optional<uint64_t> size;
  if (type == kBytes) size = TakeVarint(rest);
  if (type == kFixed32 || type == kFixed64) size = type == kFixed32 ? 4 : 8;
  if (std::string_view after = rest; type == kVarint && TakeVarint(after))
    size = rest.size() - after.size();
  if (tag >> 3 == 0 || !size || *size > rest.size()) return std::nullopt;
  message = rest.substr(*size);
  return WireField{tag >> 3, type, rest.substr(0, *size)};
}

inline int64_t CountFields(std::string_view message, uint64_t number) {
  int64_t count = 0;
  while (const std::optional<WireField> field = TakeField(message))
    count += field->number == number ? 1 : 0;
  return count;
}

}  // namespace dpuforge::xir
