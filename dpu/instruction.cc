#include "dpu/instruction.h"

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

int Instruction::operator[](Field field) const {
  const FieldLayout& layout = LayoutOf(opcode(), field);
  return static_cast<int>((words_[layout.word] >> layout.low_bit) & layout.mask()) + layout.min;
}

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

Program Decode(std::string_view code) {
  Program program;
  for (size_t offset = 0; offset < code.size();) {
    const auto damaged = [&](std::string_view cause) {
      return Error("the machine code is damaged at byte {}: {}", offset, cause);
    };
    Instruction raw(Opcode::kEnd);
    const auto take = [&](size_t words) {
      if (code.size() - offset < words * sizeof(uint32_t))
        throw damaged("it ends inside an instruction");
      std::memcpy(raw.words_.data(), &code[offset], words * sizeof(uint32_t));
    };
    take(1);
    const Format* format = FindFormat(raw.opcode());
    if (format == nullptr)
      throw damaged(fmt::format("there is no opcode {}", static_cast<int>(raw.opcode())));
    take(format->words);

    Instruction& decoded = program.emplace_back(format->opcode);
    decoded.set_waits(raw.waits());
    decoded.set_signals(raw.signals());
    for (const FieldLayout& layout : format->fields) decoded.Set(layout.field, raw[layout.field]);
    if (decoded != raw)
      throw damaged(fmt::format("{} has bits set that belong to no field", format->mnemonic));
    offset += decoded.words().size_bytes();
  }
  return program;
}

std::string Where(const Program& program, size_t index) {
  return fmt::format("instruction {} ({})", index, program[index].format().mnemonic);
}

}  // namespace dpuforge::dpu
