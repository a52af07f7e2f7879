#include "dpu/target.h"

#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace dpuforge::dpu {
namespace {

struct Size {
  int group_banks;
  int lanes;
  [[nodiscard]] int operations() const { return 2 * group_banks * lanes * lanes; }
};

// Indexed by the fingerprint's lowest four bits. Only the first eight are sold under a name.
constexpr std::array<Size, 12> kSizes = {{{4, 8},
                                          {4, 10},
                                          {8, 8},
                                          {4, 12},
                                          {8, 10},
                                          {8, 12},
                                          {8, 14},
                                          {8, 16},
                                          {4, 4},
                                          {2, 6},
                                          {2, 8},
                                          {2, 4}}};
constexpr int kNamedSizes = 8;
constexpr std::string_view kNamePrefix = "DPUCZDX8G_ISA1_";

// AMD's images for these boards hold a B4096.
constexpr std::array<std::string_view, 4> kBoards = {"kv260", "kr260", "zcu102", "zcu104"};
constexpr int kBoardSize = 7;

// What Vitis AI 3.0 and 3.5 mean by the name of a size.
uint64_t StockFingerprint(int size) {
  return 0x0101000056010000 | (kSizes[size].group_banks / 2) << 8 | size;
}

int Bits(uint64_t value, int high, int low) {
  return static_cast<int>((value >> low) & ((1U << (high - low + 1)) - 1));
}

std::string SupportedTargets() {
  std::vector<std::string> sizes;
  sizes.reserve(kNamedSizes);
  for (int size = 0; size < kNamedSizes; ++size)
    sizes.push_back(fmt::format("B{}", kSizes[size].operations()));
  return fmt::format(
      "dpuforge compiles for {} followed by one of {}, and for custom configurations of those",
      kNamePrefix, Join(sizes, ", "));
}

}  // namespace

Target FindTargetByName(std::string_view text) {
  const std::string name = ToUpper(Trim(text));
  std::vector<std::string> known;
  for (const std::string_view board : kBoards) {
    if (name == ToUpper(board)) return DecodeFingerprint(StockFingerprint(kBoardSize));
    known.emplace_back(board);
  }
  for (int size = 0; size < kNamedSizes; ++size) {
    known.push_back(fmt::format("B{}", kSizes[size].operations()));
    if (name == known.back() || name == std::string(kNamePrefix) + known.back()) {
      return DecodeFingerprint(StockFingerprint(size));
    }
  }
  // A fingerprint stands alone, or ends the name of a custom configuration.
  std::string_view digits = name;
  if (digits.starts_with("0X")) digits.remove_prefix(2);
  if (digits.starts_with(kNamePrefix)) digits.remove_prefix(digits.rfind('_') + 1);
  if (const auto value = ParseNumber<uint64_t>(digits, 16); value && digits.size() >= 15) {
    return DecodeFingerprint(*value);
  }
  if (name.starts_with("DPU") && !name.starts_with(kNamePrefix)) {
    throw UsageError(
        "target '{}' is not a DPUCZDX8G with instruction set ISA1, the only kind supported; {}",
        text, SupportedTargets());
  }
  throw UsageError(
      "unknown target '{}'{}; give one of {}, a fingerprint such as {:#018x}, or an arch.json",
      text, Suggestion(text, known), Join(known, ", "), StockFingerprint(kBoardSize));
}

std::string Target::name() const {
  const int size = Bits(fingerprint, 3, 0);
  const std::string stem = fmt::format("{}B{}", kNamePrefix, kSizes[size].operations());
  const bool stock = size < kNamedSizes && fingerprint == StockFingerprint(size);
  return stock ? stem : fmt::format("{}_{:016X}", stem, fingerprint);
}

Target DecodeFingerprint(uint64_t fingerprint) {
  const auto refuse = [&](std::string_view cause) {
    return Error("fingerprint {:#018x} {}", fingerprint, cause);
  };
  if (Bits(fingerprint, 63, 56) != 1)
    throw refuse("is not of a DPUCZDX8G, the only family supported; " + SupportedTargets());
  if (Bits(fingerprint, 55, 48) != 1) {
    throw refuse(
        fmt::format("has instruction set ISA{}; only ISA1 is supported, which boards have "
                    "from Vitis AI 2.5 on",
                    Bits(fingerprint, 55, 48)));
  }
  const size_t size = Bits(fingerprint, 3, 0);
  if (size >= kSizes.size()) throw refuse("has an unknown size in its last digit");
  const Target target = {.fingerprint = fingerprint,
                         .group_banks = kSizes[size].group_banks,
                         .lanes = kSizes[size].lanes,
                         .alu_rows = Bits(fingerprint, 11, 8),
                         .feature_groups = Bits(fingerprint, 25, 24),
                         .channel_augmentation = Bits(fingerprint, 26, 26) != 0,
                         .conv_leaky_relu = Bits(fingerprint, 28, 28) != 0,
                         .alu_leaky_relu = Bits(fingerprint, 29, 29) != 0,
                         .save_argmax = Bits(fingerprint, 30, 30) != 0};
  if (target.feature_groups < 2)
    throw refuse("has fewer than two groups of feature banks (bits 25:24)");
  if (target.alu_rows < 1 || target.alu_rows > target.group_banks) {
    throw refuse(
        fmt::format("has an ALU parallelism (bits 11:8) outside 1 to {}", target.group_banks));
  }
  return target;
}

Target FindTarget(const std::string& text) {
  if (Extension(text) != ".json") return FindTargetByName(text);
  nlohmann::json arch;
  try {
    arch = nlohmann::json::parse(ReadText(text, 1 << 20), nullptr, true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    throw Error("'{}' is not an arch.json: {}", text, error.what());
  }
  for (const char* key : {"fingerprint", "target"}) {
    if (arch.is_object() && arch.contains(key) && arch[key].is_string()) {
      return WithContext(text, [&] { return FindTargetByName(arch[key].get<std::string>()); });
    }
  }
  throw Error(
      R"('{}' is not an arch.json, which holds {{"fingerprint": "0x..."}} or {{"target": "..."}} in UTF-8)",
      text);
}

}  // namespace dpuforge::dpu
