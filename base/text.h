// Small string helpers for parsing and for messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dpuforge {

[[nodiscard]] std::string ToLower(std::string_view text);
[[nodiscard]] std::string ToUpper(std::string_view text);

// Without white space at either end.
[[nodiscard]] std::string_view Trim(std::string_view text);

// The non-empty pieces between any of the `separators`.
[[nodiscard]] std::vector<std::string_view> Split(std::string_view text,
                                                  std::string_view separators);

[[nodiscard]] std::string Join(std::span<const std::string> words, std::string_view separator);

// With U+FFFD in place of bytes that are not UTF-8. An xmodel and JSON can hold nothing else.
[[nodiscard]] std::string ValidUtf8(std::string_view text);

// With a space in place of each control character, so that a name cannot steer a terminal.
[[nodiscard]] std::string Printable(std::string_view text);

// The same for a message or report, whose line feeds stay.
[[nodiscard]] std::string PrintableLines(std::string_view text);

// The same for JSON, where an escape keeps the value of each string.
[[nodiscard]] std::string PrintableJson(std::string_view text);

// "[1, 3, 224, 224]".
[[nodiscard]] std::string ListText(std::span<const int32_t> values);

// " (did you mean 'x'?)" if one of `choices` is close to `word`, and otherwise "".
[[nodiscard]] std::string Suggestion(std::string_view word, std::span<const std::string> choices);

// The number that is all of `text`, if it fits T.
template <class T, class... Base>
[[nodiscard]] std::optional<T> ParseNumber(std::string_view text, Base... base) {
  T value{};
  const auto [stop, failure] =
      std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (failure != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

// A 64-bit FNV-1a digest, for telling contents apart. It is stored in users' files.
[[nodiscard]] uint64_t Digest(std::string_view bytes);

}  // namespace dpuforge
