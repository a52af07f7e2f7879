#include "base/text.h"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <numeric>

namespace dpuforge {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// Unicode's control characters are C0, DEL and C1. Those that set the direction of writing count
// too, since they would turn the rest of a line around.
template <class Replacement>
std::string ReplaceControls(std::string_view text, const Replacement& replacement) {
  const std::string valid = ValidUtf8(text);
  std::string shown;
  for (auto next = valid.begin(); next != valid.end();) {
    const uint32_t code = utf8::next(next, valid.end());
    if (code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x202A && code <= 0x202E) ||
        (code >= 0x2066 && code <= 0x2069)) {
      shown += replacement(code);
    } else {
      utf8::append(code, std::back_inserter(shown));
    }
  }
  return shown;
}

}  // namespace

std::string ToLower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string ToUpper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return result;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string Join(std::span<const std::string> words, std::string_view separator) {
  return fmt::format("{}", fmt::join(words, separator));
}

std::string ValidUtf8(std::string_view text) { return utf8::replace_invalid(text); }

std::string Printable(std::string_view text) {
  return ReplaceControls(text, [](uint32_t /*code*/) { return " "; });
}

std::string PrintableLines(std::string_view text) {
  return ReplaceControls(text, [](uint32_t code) { return code == '\n' ? "\n" : " "; });
}

std::string PrintableJson(std::string_view text) {
  return ReplaceControls(
      text, [](uint32_t code) { return code == '\n' ? "\n" : fmt::format("\\u{:04x}", code); });
}

std::string ListText(std::span<const int32_t> values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

std::string Suggestion(std::string_view word, std::span<const std::string> choices) {
  const std::string typed = ToLower(word);
  const std::string* nearest = nullptr;
  size_t least = typed.size() / 3 + 2;
  for (const std::string& choice : choices) {
    const size_t distance = EditDistance(typed, ToLower(choice));
    if (distance < least) {
      least = distance;
      nearest = &choice;
    }
  }
  return nearest != nullptr ? fmt::format(" (did you mean '{}'?)", *nearest) : "";
}

uint64_t Digest(std::string_view bytes) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const char byte : bytes) digest = (digest ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return digest;
}

}  // namespace dpuforge
