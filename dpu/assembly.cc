#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "dpu/instruction.h"

namespace dpuforge::dpu {
namespace {

unsigned ParseMask(std::string_view text) {
  const auto mask = ParseNumber<unsigned>(text, 2);
  if (!mask || text.size() != kEngineCount)
    throw Error("token mask '{}' is not four binary digits", text);
  return *mask;
}

Instruction ParseLine(std::string_view line) {
  const std::vector<std::string_view> tokens = Split(line, " \t,;");
  if (tokens.size() < 3) throw Error("an instruction starts with its mnemonic and two token masks");
  const auto format = std::ranges::find(Formats(), tokens[0], &Format::mnemonic);
  if (format == Formats().end())
    throw Error("unknown mnemonic '{}'; they are upper case", tokens[0]);

  Instruction instruction(format->opcode);
  instruction.set_waits(ParseMask(tokens[1]));
  instruction.set_signals(ParseMask(tokens[2]));
  std::set<Field> given;
  for (size_t i = 3; i < tokens.size(); i += 2) {
    const auto layout = std::ranges::find(format->fields, tokens[i],
                                          [](const FieldLayout& f) { return FieldName(f.field); });
    if (layout == format->fields.end())
      throw Error("{} has no field '{}'", format->mnemonic, tokens[i]);
    if (!given.insert(layout->field).second) throw Error("field '{}' is given twice", tokens[i]);
    const auto value = i + 1 < tokens.size() ? ParseNumber<uint32_t>(tokens[i + 1]) : std::nullopt;
    if (!value) throw Error("field '{}' needs an unsigned decimal value", tokens[i]);
    instruction.Set(layout->field, *value);
  }
  for (const FieldLayout& layout : format->fields) {
    if (!given.contains(layout.field))
      throw Error("field '{}' is missing", FieldName(layout.field));
  }
  return instruction;
}

}  // namespace

std::string Disassemble(const Program& program) {
  std::string text;
  for (const Instruction& instruction : program) {
    const Format& format = instruction.format();
    text += fmt::format("{} {:04b} {:04b}", format.mnemonic, instruction.waits(),
                        instruction.signals());
    for (const FieldLayout& layout : format.fields) {
      text += fmt::format(" {} {}", FieldName(layout.field), instruction[layout.field]);
    }
    text += '\n';
  }
  return text;
}

Program Assemble(std::string_view text) {
  Program program;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::string_view line = Trim(text.substr(0, end));
    text.remove_prefix(end);
    if (line.empty() || line.starts_with('#')) continue;
    program.push_back(WithContext(fmt::format("line {}", number), [&] { return ParseLine(line); }));
  }
  return program;
}

}  // namespace dpuforge::dpu
