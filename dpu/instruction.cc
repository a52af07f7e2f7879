#include "dpu/instruction.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"

namespace dpuforge::dpu {

static_assert(std::endian::native == std::endian::little,
              "machine code and tensor data are copied as they lie in memory");

Instruction::Instruction(Opcode opcode, std::initializer_list<std::pair<Field, int64_t>> fields) {
  words_[0] = static_cast<uint32_t>(opcode) << kOpcodeBit;
  set_waits(EngineBit(engine()));
  set_signals(EngineBit(engine()));
  for (const auto& [field, value] : fields) Set(field, value);
}

int Instruction::operator[](Field field) const { return LayoutOf(opcode(), field).ValueIn(words_); }

void Instruction::Set(Field field, int64_t value) {
  const FieldLayout& layout = LayoutOf(opcode(), field);
  if (value < layout.min || value > layout.max()) {
    throw Error("{} of {} is {}, but the field holds {} to {}", FieldName(field), format().mnemonic,
                value, layout.min, layout.max());
  }
  SetBits(layout.word, layout.low_bit, layout.mask(), static_cast<uint32_t>(value - layout.min));
}

std::string Encode(const Program& program) {
  std::string code;
  for (const Instruction& instruction : program) {
    const std::span<const uint32_t> words = instruction.words();
    code.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
  }
  return code;
}

void ReadInstructions(std::string_view code, const Format* (*find_format)(Opcode),
                      FunctionRef<void(const RawInstruction&)> take) {
  for (size_t offset = 0; offset < code.size();) {
    const auto damaged = [&](std::string_view cause) {
      return Error("the machine code is damaged at byte {}: {}", offset, cause);
    };
    std::array<uint32_t, kMaxInstructionWords> words = {};
    const auto read = [&](size_t count) {
      if (code.size() - offset < count * sizeof(uint32_t))
        throw damaged("it ends inside an instruction");
      std::memcpy(words.data(), &code[offset], count * sizeof(uint32_t));
    };
    read(1);
    const Format* format = find_format(static_cast<Opcode>(words[0] >> kOpcodeBit));
    if (format == nullptr)
      throw damaged(fmt::format("there is no opcode {}", words[0] >> kOpcodeBit));
    read(format->words);

    auto stray = words;
    stray[0] &= (1U << kSignalsBit) - 1;
    for (const FieldLayout& layout : format->fields)
      stray[layout.word] &= ~(layout.mask() << layout.low_bit);
    if (std::ranges::max(stray) != 0)
      throw damaged(fmt::format("{} has bits set that belong to no field", format->mnemonic));
    take({*format, std::span(words).first(format->words), (words[0] >> kWaitsBit) & 0xF,
          (words[0] >> kSignalsBit) & 0xF});
    offset += format->words * sizeof(uint32_t);
  }
}

Program Decode(std::string_view code) {
  Program program;
  ReadInstructions(code, FindFormat, [&](const RawInstruction& raw) {
    std::ranges::copy(raw.words, program.emplace_back(raw.format.opcode).words_.begin());
  });
  return program;
}

std::string Where(const Program& program, size_t index) {
  return fmt::format("instruction {} ({})", index, program[index].format().mnemonic);
}

}  // namespace dpuforge::dpu
