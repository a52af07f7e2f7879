#include "dpu/isa0.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "dpu/arithmetic.h"
#include "dpu/operation.h"

namespace dpuforge::dpu {
namespace {

using enum Field;
using enum Opcode;

constexpr uint64_t kDepthwiseRows = 0xF000;  // In the fingerprint.

// An instruction as its fields. ISA1 has the same ones under the same names, in other places.
struct Fields {
  Opcode opcode;
  unsigned waits;
  unsigned signals;
  std::map<Field, int> values = {};
};

Fields FieldsOf(const RawInstruction& raw) {
  Fields fields = {raw.format.opcode, raw.waits, raw.signals};
  for (const FieldLayout& layout : raw.format.fields)
    fields.values[layout.field] = layout.ValueIn(raw.words);
  return fields;
}

// Of the `fields`, it takes those that the opcode has.
Instruction Make(Opcode opcode, const Fields& fields, bool with_tokens = true) {
  Instruction instruction(opcode);
  for (const FieldLayout& layout : instruction.format().fields) {
    if (fields.values.contains(layout.field))
      instruction.Set(layout.field, fields.values.at(layout.field));
  }
  if (with_tokens) {
    instruction.set_waits(fields.waits);
    instruction.set_signals(fields.signals);
  }
  return instruction;
}

// ISA0 has the reciprocal of an average built in.
void PoolAsAlu(std::map<Field, int>& values) {
  constexpr std::array kModes = {AluMode::kMaxPool, AluMode::kAveragePool, AluMode::kMaxReduce};
  if (std::cmp_greater_equal(values[kPoolType], kModes.size()))
    throw Error("there is no pool_type {}", values[kPoolType]);
  const AluMode mode = kModes[values[kPoolType]];
  values[kExecMode] = static_cast<int>(mode);
  if (mode != AluMode::kAveragePool) return;
  const Reciprocal reciprocal = PoolReciprocal(values[kKernelH], values[kKernelW]);
  values[kMultiFactor] = reciprocal.multiplier;
  values[kShiftCut] = kPoolShift.Encode(kPoolShift.Decode(values[kShiftCut]) + reciprocal.shift);
}

class Translator {
 public:
  explicit Translator(const Target& target) : target_(target) {}

  void Add(Fields in) {
    if (in.opcode == kPoolInit || in.opcode == kDwInit) {
      inits_[in.opcode == kPoolInit ? kPool : kDptwise] = in.values;
      program.push_back(Make(kAluInit, {kAluInit, in.waits, in.signals}));
    } else if (in.opcode == kPool || in.opcode == kDptwise) {
      AddAlu(std::move(in));
    } else {
      if (in.opcode == kElew)
        in.values[kShiftWrite] = kElewShift.Encode(kPoolShift.Decode(in.values[kShiftWrite]));
      // Without a depthwise engine, the bias bank has the number of its weight bank.
      if (in.opcode == kLoad && (target_.fingerprint & kDepthwiseRows) == 0 &&
          in.values[kBankId] == target_.alu_weight_bank())
        in.values[kBankId] = target_.bias_bank();
      program.push_back(Make(in.opcode, in));
    }
  }

  Program program;

 private:
  // The two sets share the fields otherwise between an instruction and its INIT.
  void AddAlu(Fields in) {
    if (!inits_.contains(in.opcode)) throw Error("a POOL or DPTWISE comes before its INIT");
    in.values.insert(inits_[in.opcode].begin(), inits_[in.opcode].end());
    if (in.opcode == kPool) {
      PoolAsAlu(in.values);
    } else {
      in.values[kJumpReadWeights] = in.values[kChannelGroup];
    }
    const Instruction init = Make(kAluInit, in, /*with_tokens=*/false);
    if (!program.empty() && program.back().opcode() == kAluInit) {
      const Instruction blank = std::exchange(program.back(), init);
      program.back().set_waits(blank.waits());
      program.back().set_signals(blank.signals());
    } else {
      program.push_back(init);
    }
    program.push_back(Make(kAlu, in));
  }

  const Target& target_;
  std::map<Opcode, std::map<Field, int>> inits_;
};

}  // namespace

Program TranslateIsa0(std::string_view code, const Target& target) {
  Translator translator(target);
  ReadInstructions(code, FindIsa0Format,
                   [&](const RawInstruction& raw) { translator.Add(FieldsOf(raw)); });
  return std::move(translator.program);
}

}  // namespace dpuforge::dpu
