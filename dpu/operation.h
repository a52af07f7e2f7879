// What instructions do: each one joined with its INITs, checked, and in named quantities. The
// simulator and the race check both start from here.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "dpu/arithmetic.h"
#include "dpu/instruction.h"
#include "dpu/limits.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

// The word is taken modulo the size of the bank wherever it is used.
struct BankAddress {
  int bank = 0;
  int word = 0;
  [[nodiscard]] BankAddress operator+(int words) const { return {bank, word + words}; }
};

// `length` pixels of `channels` bytes between DDR and one bank.
struct Transfer {
  BankAddress start;
  int bank_step;  // Words.
  int region;
  int64_t ddr_offset;
  int ddr_step;  // Bytes.
  int channels;
  int length;

  [[nodiscard]] int64_t DdrOffset(int pixel) const {
    return ddr_offset + int64_t{pixel} * ddr_step;
  }
};

struct ByteRange {
  int begin;
  int end;
};

struct Load : Transfer {
  // Edge zeroing, which serves channel augmentation.
  int zeroed_lead_bytes = 0;
  int zeroed_tail_pixels = 0;
  int first_tail_bytes = 0;  // The real bytes of the first of those pixels.
  std::optional<int8_t> fill = std::nullopt;

  // The bytes of a pixel that come from DDR; the others become 0.
  [[nodiscard]] ByteRange RealBytes(int pixel) const;
};

struct Save : Transfer {
  enum class Mode : uint8_t { kCopy, kFill, kArgmax, kMax };
  Mode mode = Mode::kCopy;
  int8_t fill = 0;

  [[nodiscard]] int bytes_per_pixel() const {
    return mode == Mode::kArgmax || mode == Mode::kMax ? 1 : channels;
  }
};

// Image rows that go round one group of banks, `rows_per_bank` at a time.
struct Rows {
  int first_bank = 0;
  std::array<int, kMaxLaps> lap_words = {};  // Where each lap of the group starts.
  int pixel_step = 0;
  int row_step = 0;
  int rows_per_bank = 1;
  int first_slot = 0;
  int bank_step = 1;
  int group_banks = 1;
  bool separate_laps = false;  // Otherwise later laps follow the first at `row_step`.

  [[nodiscard]] BankAddress At(int row, int pixel = 0) const;
};

// The input of a CONV or ALU. It includes the padding, which is never read.
struct Window {
  Rows input;
  int kernel_h, kernel_w;
  int stride_h, stride_w;
  int rows, length;  // Of the output.
  int words;         // Per pixel.
  int channels;      // Lanes beyond these are padding.
  int first_row, last_row;
  int first_column, last_column;  // What lies outside these four is padding.

  [[nodiscard]] int height() const { return (rows - 1) * stride_h + kernel_h; }
  [[nodiscard]] int width() const { return (length - 1) * stride_w + kernel_w; }
};

struct Conv {
  Window window;
  Rows output;
  int weights_word;
  int bias_word;
  OutputStage stage;
};

// The values are those of the `exec_mode` field.
enum class AluMode : uint8_t {
  kDepthwise,
  kPrelu,
  kAveragePool,
  kMaxPool,
  kLeakyRelu,
  kMaxReduce,
  kDepthwiseNoBias,
  kHardSigmoid,
  kDepthwiseWide,  // 16-bit weights, one for all lanes of a word.
};

struct Alu {
  Window window;
  Rows output;
  AluMode mode;
  int kernel_depth;
  int weights_word;
  int weights_step;  // Words between taps.
  int bias_word;
  OutputStage stage;
  int multiplier;
  // Right shifts; negative ones go left.
  int pool_shift;
  int positive_shift;
  int negative_shift;

  [[nodiscard]] bool is_depthwise() const {
    return mode == AluMode::kDepthwise || mode == AluMode::kDepthwiseNoBias ||
           mode == AluMode::kDepthwiseWide;
  }
  // The words of the weight bank that one tap reads.
  [[nodiscard]] int tap_words() const;
};

struct Elew {
  struct Operand {
    Rows input;
    int shift_read;
  };
  std::vector<Operand> operands;
  Rows output;
  int rows, length, words;
  bool multiply;
  int shift;  // To the right; a negative one goes left.
  Activation activation;
};

// std::monostate stands for an INIT or END.
using Operation = std::variant<std::monostate, Load, Save, Conv, Alu, Elew>;

// One operation per instruction. Throws Error, naming the instruction, if the target cannot
// execute it.
[[nodiscard]] std::vector<Operation> Resolve(const Program& program, const Target& target);

// Three fields hold a signed shift: values below `pivot` shift left, and the others right by
// their distance from it.
struct ShiftCode {
  int pivot;
  [[nodiscard]] constexpr int Decode(int field) const {
    return field < pivot ? -field : field - pivot;
  }
  [[nodiscard]] constexpr int Encode(int right_shift) const {
    return right_shift > 0 ? pivot + right_shift : -right_shift;
  }
};
inline constexpr ShiftCode kPoolShift = {8};
inline constexpr ShiftCode kElewShift = {16};
inline constexpr ShiftCode kPreluShift = {32};

}  // namespace dpuforge::dpu
