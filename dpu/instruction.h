// Instructions, and their two external forms: machine code and assembly text.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "dpu/isa.h"

namespace dpuforge::dpu {

// In the first word of every instruction. Each has four bits.
inline constexpr int kOpcodeBit = 28;
inline constexpr int kWaitsBit = 24;
inline constexpr int kSignalsBit = 20;

// Holds its machine words, so every value in it fits its field.
class Instruction {
 public:
  // Fields left out take their least value. Both masks start with the engine's own bit.
  explicit Instruction(Opcode opcode, std::initializer_list<std::pair<Field, int64_t>> fields = {});

  [[nodiscard]] Opcode opcode() const { return static_cast<Opcode>(words_[0] >> kOpcodeBit); }
  [[nodiscard]] const Format& format() const { return *FindFormat(opcode()); }
  [[nodiscard]] Engine engine() const { return format().engine; }
  [[nodiscard]] bool is_init() const { return format().mnemonic.ends_with("INIT"); }
  [[nodiscard]] std::span<const uint32_t> words() const {
    return std::span(words_).first(format().words);
  }

  // The engines whose token it takes before it starts (`dpdon`), and gives when it ends (`dpdby`).
  [[nodiscard]] unsigned waits() const { return (words_[0] >> kWaitsBit) & 0xF; }
  [[nodiscard]] unsigned signals() const { return (words_[0] >> kSignalsBit) & 0xF; }
  void set_waits(unsigned mask) { SetBits(0, kWaitsBit, 0xF, mask); }
  void set_signals(unsigned mask) { SetBits(0, kSignalsBit, 0xF, mask); }

  // The true value, also of a field that is stored minus one.
  [[nodiscard]] int operator[](Field field) const;

  // Throws Error if the value does not fit.
  void Set(Field field, int64_t value);

  bool operator==(const Instruction&) const = default;

 private:
  friend std::vector<Instruction> Decode(std::string_view code);

  void SetBits(int word, int low_bit, uint32_t mask, uint32_t value) {
    words_[word] = (words_[word] & ~(mask << low_bit)) | ((value & mask) << low_bit);
  }

  std::array<uint32_t, kMaxInstructionWords> words_ = {};
};

using Program = std::vector<Instruction>;

// Machine code, as in an xmodel's `mc_code`. Decoding throws Error for an unknown opcode, a bit
// that belongs to no field, or a cut-off instruction.
[[nodiscard]] std::string Encode(const Program& program);
[[nodiscard]] Program Decode(std::string_view code);

// The first step of decoding, for either instruction set.
struct RawInstruction {
  const Format& format;
  std::span<const uint32_t> words;
  unsigned waits;
  unsigned signals;
};
void ReadInstructions(std::string_view code, const Format* (*find_format)(Opcode),
                      FunctionRef<void(const RawInstruction&)> take);

// "instruction 12 (LOAD)", for messages.
[[nodiscard]] std::string Where(const Program& program, size_t index);

// Assembly text in AMD's syntax, one instruction a line. Assembling skips blank lines and lines
// that start with '#', and throws Error with the line's number.
[[nodiscard]] std::string Disassemble(const Program& program);
[[nodiscard]] Program Assemble(std::string_view text);

}  // namespace dpuforge::dpu
