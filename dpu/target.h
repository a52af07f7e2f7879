// One configuration of the DPUCZDX8G, as its fingerprint describes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dpuforge::dpu {

inline constexpr int kBankWords = 2048;  // Every bank is a ring of this many words.
inline constexpr int kRegionCount = 8;   // Base-address registers.

struct Target {
  uint64_t fingerprint = 0;
  int group_banks = 0;     // "PP": banks per feature group, and output rows per CONV.
  int lanes = 0;           // "CP": bytes per bank word, and output channels per CONV.
  int alu_rows = 0;        // "AP": the most output rows of one ALU or ELEW.
  int feature_groups = 0;  // Groups of feature banks.
  bool channel_augmentation = false;
  bool conv_leaky_relu = false;
  bool alu_leaky_relu = false;
  bool save_argmax = false;

  // What a board's self-test has found: sets of the forms in dpu/forms.h, and the clock or 0.
  uint64_t confirmed_forms = 0;
  uint64_t faulty_forms = 0;
  int clock_mhz = 0;

  // Only a compiled file can have such a target. Its members then describe the ISA1 core that
  // `TranslateIsa0` writes for.
  [[nodiscard]] bool is_isa0() const { return (fingerprint >> 48 & 0xFF) == 0; }

  // Banks are numbered: features, convolution weights, ALU weights, biases.
  [[nodiscard]] int feature_banks() const { return feature_groups * group_banks; }
  [[nodiscard]] int first_weight_bank() const { return feature_banks(); }
  [[nodiscard]] int alu_weight_bank() const { return first_weight_bank() + lanes; }
  [[nodiscard]] int bias_bank() const { return alu_weight_bank() + 1; }
  [[nodiscard]] int bank_count() const { return bias_bank() + 1; }

  // Bank words that a pixel of this many channels takes.
  [[nodiscard]] int Words(int channels) const { return (channels + lanes - 1) / lanes; }

  // As in an xmodel's `dpu_name`: "DPUCZDX8G_ISA1_B4096".
  [[nodiscard]] std::string name() const;
};

// Throws Error for another DPU family, another instruction set or an impossible configuration.
[[nodiscard]] Target DecodeFingerprint(uint64_t fingerprint);

// What a subgraph of a file is compiled for, which may be ISA0. A `fingerprint` of 0 is absent.
[[nodiscard]] Target TargetOfSubgraph(uint64_t fingerprint, std::string_view name);

// `text` is a stock design ("kv260"), a size ("B1600"), a full DPU name or a fingerprint in
// hexadecimal.
[[nodiscard]] Target FindTargetByName(std::string_view text);

// The same, or the path of an arch.json or a board.json.
[[nodiscard]] Target FindTarget(const std::string& text);

// Those of the stock designs that have a fingerprint, with commas between.
[[nodiscard]] std::string DesignNames(uint64_t fingerprint);

}  // namespace dpuforge::dpu
