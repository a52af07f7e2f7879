// Walks a Protobuf message without parsing it. Parsed, two bytes can become hundreds, so what has a
// limit is counted first.
#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace dpuforge::xir {

struct WireField {
  enum class Type : uint8_t { kVarint, kFixed64, kBytes, kGroupStart, kGroupEnd, kFixed32 };
  uint64_t number;
  Type type;
  std::string_view payload;  // Without tag and length. The two ends of a group have none.
};

// Takes the first field off `message`. At its end, or where it is damaged, it is left as it is.
inline std::optional<WireField> TakeField(std::string_view& message) {
  using enum WireField::Type;
  google::protobuf::io::CodedInputStream in(
      reinterpret_cast<const uint8_t*>(message.data()),
      static_cast<int>(std::min<size_t>(message.size(), INT32_MAX)));
  const uint32_t tag = in.ReadTag();
  const auto type = static_cast<WireField::Type>(tag & 7);
  int size = type == kFixed32 ? 4 : (type == kFixed64 ? 8 : 0);
  if (tag >> 3 == 0 || type > kFixed32 || (type == kBytes && !in.ReadVarintSizeAsInt(&size)))
    return std::nullopt;
  const int start = in.CurrentPosition();
  uint64_t value = 0;
  if (!(type == kVarint ? in.ReadVarint64(&value) : in.Skip(size))) return std::nullopt;
  const WireField field = {tag >> 3, type, message.substr(start, in.CurrentPosition() - start)};
  message.remove_prefix(in.CurrentPosition());
  return field;
}

inline int64_t CountFields(std::string_view message, uint64_t number) {
  int64_t count = 0;
  while (const std::optional<WireField> field = TakeField(message))
    count += field->number == number ? 1 : 0;
  return count;
}

}  // namespace dpuforge::xir
