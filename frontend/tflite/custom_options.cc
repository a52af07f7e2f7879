// FlatBuffers' own reader trusts its offsets, and the release in Ubuntu 22.04 has no verifier.
#include "frontend/tflite/custom_options.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "base/text.h"

namespace dpuforge::frontend::tflite {
namespace {

// A type's byte has one of these above two bits of width.
enum Kind : uint8_t { kInt = 1, kUnsigned = 2, kFloat = 3, kMap = 9, kBool = 26 };

constexpr uint64_t kMaxEntries = 256;
constexpr uint64_t kMaxKeyBytes = 128;

// Offsets count backwards. One that is too large wraps round, and is then out of range.
class Reader {
 public:
  explicit Reader(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  [[nodiscard]] uint64_t Unsigned(uint64_t at, uint64_t width = 1) const {
    if (!std::has_single_bit(width) || width > 8 || at > bytes_.size() ||
        width > bytes_.size() - at)
      throw std::out_of_range("FlexBuffers");
    uint64_t value = 0;
    for (uint64_t i = 0; i < width; ++i) value |= uint64_t{bytes_[at + i]} << (8 * i);
    return value;
  }

  [[nodiscard]] uint64_t Follow(uint64_t at, uint64_t width) const {
    return at - Unsigned(at, width);
  }

  [[nodiscard]] std::string Key(uint64_t at) const {
    std::string key;
    while (Unsigned(at) != 0 && key.size() < kMaxKeyBytes) key += static_cast<char>(Unsigned(at++));
    return ValidUtf8(key);
  }

  [[nodiscard]] std::optional<double> Number(uint64_t kind, uint64_t at, uint64_t width) const {
    const uint64_t bits = Unsigned(at, width);
    const uint64_t unused = 64 - 8 * width;
    if (kind == kUnsigned || kind == kBool) return static_cast<double>(bits);
    if (kind == kInt) return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
    if (kind == kFloat && width == 4) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (kind == kFloat && width == 8) return std::bit_cast<double>(bits);
    return std::nullopt;
  }

 private:
  std::span<const uint8_t> bytes_;
};

}  // namespace

xir::Attrs ReadNumbers(std::span<const uint8_t> bytes) try {
  const Reader reader(bytes);
  const uint64_t root_width = reader.Unsigned(bytes.size() - 1);
  const uint64_t root_type = reader.Unsigned(bytes.size() - 2);
  if (root_type >> 2 != kMap) return {};
  // Before the values lie the offset of the keys, their width and the count. The types come after.
  const uint64_t width = uint64_t{1} << (root_type & 3);
  const uint64_t values = reader.Follow(bytes.size() - 2 - root_width, root_width);
  const uint64_t keys = reader.Follow(values - 3 * width, width);
  const uint64_t key_width = reader.Unsigned(values - 2 * width, width);
  const uint64_t count = reader.Unsigned(values - width, width);
  xir::Attrs numbers;
  for (uint64_t i = 0; i < std::min(count, kMaxEntries); ++i) {
    const uint64_t kind = reader.Unsigned(values + count * width + i) >> 2;
    if (const std::optional<double> number = reader.Number(kind, values + i * width, width))
      numbers.Set(reader.Key(reader.Follow(keys + i * key_width, key_width)), *number);
  }
  return numbers;
} catch (const std::out_of_range&) {
  return {};
}

}  // namespace dpuforge::frontend::tflite
