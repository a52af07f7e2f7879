#include "dpu/target.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "dpu/board_file.h"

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
constexpr std::string_view kIsa0NamePrefix = "DPUCZDX8G_ISA0_";

// Bits 23:16 describe nothing: AMD's decoder passes over them.
constexpr uint64_t kKnownBits = 0xFFFF'000F'77FF'0F0F;

struct Design {
  std::string_view name;
  uint64_t fingerprint;
};

// A board's own name means the image of Vitis AI 3.0. The designs of version 2.5 have no argmax.
constexpr uint64_t kB4096 = 0x0101000056010407;
constexpr uint64_t kOlderB4096 = 0x0101000016010407;
constexpr uint64_t kOlderB3136 = 0x0101000016010406;
constexpr std::array<Design, 12> kDesigns = {{{"kv260", kB4096},
                                              {"kr260", kB4096},
                                              {"zcu102", kB4096},
                                              {"zcu104", kB4096},
                                              {"vitis-ai-3.0", kB4096},
                                              {"vitis-ai-3.5", kB4096},
                                              {"vitis-ai-2.5", kOlderB4096},
                                              {"pynq", kOlderB4096},
                                              {"kv260-ubuntu", kOlderB4096},
                                              {"kv260-benchmark-b4096", kOlderB4096},
                                              {"kv260-smartcam", kOlderB3136},
                                              {"kv260-aibox-reid", kOlderB3136}}};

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

// AMD's code for such a DPU runs, so this is asked only of a DPU that we are to write code for.
void CheckAllBitsAreObeyed(const Target& target) {
  constexpr int kStockStrideOut = 4;
  // AMD's target factory limits `stride_out` to PP / u, where these bits hold log2 of a u above 1.
  const int parallelism =
      1 << std::max(Bits(target.fingerprint, 35, 34), Bits(target.fingerprint, 33, 32));
  if (parallelism > 1 && target.group_banks / parallelism < kStockStrideOut) {
    throw Error(
        "fingerprint {:#018x} has a width parallelism of {} (bits 35:32), which limits "
        "`stride_out` more than dpuforge's code can; use a DPU design in which these bits are 0",
        target.fingerprint, parallelism);
  }
  if (const uint64_t unknown = target.fingerprint & ~kKnownBits; unknown != 0) {
    throw Error(
        "fingerprint {:#018x} has bits of unknown meaning ({:#x}); compare it with what "
        "`dpuforge-run --query` prints on the board",
        target.fingerprint, unknown);
  }
}

Target DecodeConfiguration(uint64_t fingerprint) {
  const auto refuse = [&](std::string_view cause) {
    return Error("fingerprint {:#018x} {}", fingerprint, cause);
  };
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

}  // namespace

Target FindTargetByName(std::string_view text) {
  const std::string name = ToUpper(Trim(text));
  std::vector<std::string> known;
  for (const Design& design : kDesigns) {
    if (name == ToUpper(design.name)) return DecodeFingerprint(design.fingerprint);
    known.emplace_back(design.name);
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
    const Target target = DecodeFingerprint(*value);
    CheckAllBitsAreObeyed(target);
    const std::string size =
        fmt::format("{}B{}_", kNamePrefix, kSizes[Bits(*value, 3, 0)].operations());
    if (name.starts_with(kNamePrefix) && !name.starts_with(size))
      throw Error("target '{}' ends in the fingerprint of another size, {}; give that alone", text,
                  target.name());
    return target;
  }
  if (name.starts_with("DPU") && !name.starts_with(kNamePrefix)) {
    throw UsageError(
        "target '{}' is not a DPUCZDX8G with instruction set ISA1, the only kind supported; {}",
        text, SupportedTargets());
  }
  throw UsageError(
      "unknown target '{}'{}; give one of {}, a fingerprint such as {:#018x}, an arch.json or a "
      "board.json",
      text, Suggestion(text, known), Join(known, ", "), kB4096);
}

std::string DesignNames(uint64_t fingerprint) {
  std::vector<std::string> names;
  for (const Design& design : kDesigns) {
    if (design.fingerprint == fingerprint) names.emplace_back(design.name);
  }
  return Join(names, ", ");
}

std::string Target::name() const {
  const int size = Bits(fingerprint, 3, 0);
  const std::string stem =
      fmt::format("{}B{}", is_isa0() ? kIsa0NamePrefix : kNamePrefix, kSizes[size].operations());
  const bool stock = size < kNamedSizes && fingerprint == StockFingerprint(size);
  return stock ? stem : fmt::format("{}_{:016X}", stem, fingerprint);
}

Target DecodeFingerprint(uint64_t fingerprint) {
  if (Bits(fingerprint, 63, 56) != 1) {
    throw Error("fingerprint {:#018x} is not of a DPUCZDX8G, the only family supported; {}",
                fingerprint, SupportedTargets());
  }
  if (Bits(fingerprint, 55, 48) != 1) {
    throw Error(
        "fingerprint {:#018x} has instruction set ISA{}; only ISA1 is supported, which boards have "
        "from Vitis AI 2.5 on",
        fingerprint, Bits(fingerprint, 55, 48));
  }
  return DecodeConfiguration(fingerprint);
}

Target TargetOfSubgraph(uint64_t fingerprint, std::string_view name) {
  const bool ours = fingerprint != 0 ? Bits(fingerprint, 63, 56) == 1
                                     : !name.starts_with("DPU") || name.starts_with("DPUCZDX8G");
  if (!ours) {
    throw Error(
        "it is compiled for {}, a DPU of another family than the DPUCZDX8G; give `dpuforge "
        "compile` the quantized _int.xmodel that it was made from",
        name.empty() ? fmt::format("the fingerprint {:#018x}", fingerprint) : Printable(name));
  }
  if (fingerprint == 0) return FindTargetByName(name);
  if (Bits(fingerprint, 55, 48) != 0) return DecodeFingerprint(fingerprint);
  // Pools, depthwise layers and sums each have an engine, and a digit for its rows.
  const uint64_t rows = std::max({Bits(fingerprint, 11, 8), Bits(fingerprint, 15, 12), 1});
  constexpr uint64_t kAsInIsa1 = 0x1700'000F;
  Target target = WithContext(fmt::format("ISA0 fingerprint {:#018x}", fingerprint), [&] {
    return DecodeConfiguration((fingerprint & kAsInIsa1) | rows << 8);
  });
  target.fingerprint = fingerprint;
  return target;
}

Target FindTarget(const std::string& text) {
  if (Extension(text) != ".json") return FindTargetByName(text);
  const std::string content = ReadText(text, 4 << 20);
  if (IsBoardFile(content)) return ReadBoardFile(content, text);
  nlohmann::json arch;
  try {
    arch = nlohmann::json::parse(content, nullptr, true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    throw Error("'{}' is not an arch.json or a whole board.json: {}", text, error.what());
  }
  std::optional<Target> found;
  for (const char* key : {"fingerprint", "target"}) {
    if (!arch.is_object() || !arch.contains(key)) continue;
    if (!arch[key].is_string())
      throw Error("'{}' is not an arch.json: its {} must be in quotes", text, key);
    const Target target =
        WithContext(text, [&] { return FindTargetByName(arch[key].get<std::string>()); });
    // The name of a size stands for several fingerprints, and the one that is given says which.
    if (found && target.fingerprint != found->fingerprint &&
        target.fingerprint != StockFingerprint(Bits(found->fingerprint, 3, 0))) {
      throw Error("'{}' names two DPUs, {} by its fingerprint and {} as its target; keep one", text,
                  found->name(), target.name());
    }
    if (!found) found = target;
  }
  if (found) return *found;
  throw Error(
      R"('{}' is not an arch.json, which holds {{"fingerprint": "0x..."}} or {{"target": "..."}} in UTF-8)",
      text);
}

}  // namespace dpuforge::dpu
