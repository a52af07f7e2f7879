#include "dpu/operation.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace dpuforge::dpu {
namespace {

using enum Field;

constexpr int kMaxZeroedChannels = 64;
constexpr int kMaxArgmaxChannels = 128;
constexpr int kBroadcastConstant = 7;

// Carries the INIT registers from one instruction to the next.
class Resolver {
 public:
  explicit Resolver(const Target& target) : target_(target) {}

  Operation Next(const Instruction& instruction) {
    switch (instruction.opcode()) {
      case Opcode::kLoad:
        return ResolveLoad(instruction);
      case Opcode::kSave:
        return ResolveSave(instruction);
      case Opcode::kConvInit:
        conv_init_ = &instruction;
        return {};
      case Opcode::kConv:
        if (conv_init_ == nullptr) throw Error("no CONVINIT comes before it");
        return ResolveConv(*conv_init_, instruction);
      case Opcode::kAluInit:
        RequireNoPendingElew();
        alu_init_ = &instruction;
        return {};
      case Opcode::kAlu:
        RequireNoPendingElew();
        if (alu_init_ == nullptr)
          throw Error("it needs an ALUINIT, and a fresh one after every ELEW");
        return ResolveAlu(*alu_init_, instruction);
      case Opcode::kElewInit:
        if (std::cmp_not_equal(instruction[kId], elew_inits_.size())) {
          throw Error("it has id {}, but operand {} comes next", instruction[kId],
                      elew_inits_.size());
        }
        elew_inits_.push_back(&instruction);
        return {};
      case Opcode::kElew:
        alu_init_ = nullptr;  // The two may share registers.
        return ResolveElew(std::exchange(elew_inits_, {}), instruction);
      case Opcode::kEnd:
        return {};
      default:
        throw Error("no ISA1 core has the engine for it");
    }
  }

 private:
  void RequireNoPendingElew() const {
    if (!elew_inits_.empty()) throw Error("it stands between an ELEWINIT and its ELEW");
  }

  static int AtMost(const Instruction& instruction, Field field, int limit) {
    const int value = instruction[field];
    if (value > limit)
      throw Error("{} is {}, and the limit here is {}", FieldName(field), value, limit);
    return value;
  }

  [[nodiscard]] int FeatureBank(const Instruction& instruction, Field field) const {
    if (instruction[field] >= target_.feature_banks()) {
      throw Error("{} is {}, which is not a feature bank", FieldName(field), instruction[field]);
    }
    return instruction[field];
  }

  [[nodiscard]] Load ResolveLoad(const Instruction& in) const {
    AtMost(in, kModeAvg, 0);
    Load load = {{.start = {AtMost(in, kBankId, target_.bank_count() - 1), in[kBankAddr]},
                  .bank_step = in[kJumpWrite],
                  .region = in[kRegId],
                  .ddr_offset = in[kDdrAddr],
                  .ddr_step = in[kJumpRead],
                  .channels = in[kChannel],
                  .length = in[kLength]}};
    if (in[kBroadcast] == kBroadcastConstant) load.fill = static_cast<int8_t>(in[kConstValue]);
    if (load.ddr_step > load.channels || load.channels > kMaxZeroedChannels) return load;

    load.zeroed_lead_bytes = AtMost(in, kPadStart, load.channels - 1);
    load.zeroed_tail_pixels = in[kPadIdx];
    load.first_tail_bytes = target_.Words(load.channels) * target_.lanes - in[kPadEnd];
    if (load.first_tail_bytes <= (load.zeroed_tail_pixels - 1) * load.ddr_step) {
      throw Error("pad_end and pad_idx leave no real byte in the last pixel");
    }
    if ((in[kPadStart] > 0 || in[kPadEnd] > 0) && !target_.channel_augmentation) {
      throw Error("it pads a row, but the target has no channel augmentation");
    }
    return load;
  }

  [[nodiscard]] Save ResolveSave(const Instruction& in) const {
    Save save = {{.start = {FeatureBank(in, kBankId), in[kBankAddr]},
                  .bank_step = in[kJumpRead],
                  .region = in[kRegId],
                  .ddr_offset = in[kDdrAddr],
                  .ddr_step = in[kJumpWrite],
                  .channels = in[kChannel],
                  .length = in[kLength]}};
    if (in[kConstEn] != 0) {
      save.mode = Save::Mode::kFill;
      save.fill = static_cast<int8_t>(in[kConstValue]);
    } else if (in[kArgmax] >= 2) {
      if (!target_.save_argmax) throw Error("the target has no argmax");
      AtMost(in, kChannel, kMaxArgmaxChannels);
      save.mode = in[kArgmax] == 2 ? Save::Mode::kArgmax : Save::Mode::kMax;
    }
    return save;
  }

  static OutputStage Stage(const Instruction& init, bool has_leaky_relu) {
    const auto activation = static_cast<Activation>(init[kActType]);
    if (activation != Activation::kNone && activation != Activation::kRelu &&
        activation != Activation::kRelu6 &&
        (activation != Activation::kLeakyRelu || !has_leaky_relu)) {
      throw Error("this engine of the target has no act_type {}", init[kActType]);
    }
    return {AtMost(init, kShiftBias, kMaxShiftBias), init[kShiftCut], activation};
  }

  // `extent` is the one of the two instructions that holds the length and the channels.
  [[nodiscard]] Window InputWindow(const Instruction& init, const Instruction& in,
                                   const Instruction& extent, int rows) const {
    const int lanes = extent[kChannelGroup] * target_.lanes;
    Window window = {.input = {.first_bank = FeatureBank(in, kBankIdIn),
                               .lap_words = {in[kBankAddrIn], in[kBankAddrIn1], in[kBankAddrIn2],
                                             in[kBankAddrIn3]},
                               .pixel_step = init[kJumpRead],
                               .row_step = init[kJumpReadEndl],
                               .rows_per_bank = init[kStrideH],
                               .first_slot = AtMost(init, kStrideOffsetIn, init[kStrideH] - 1),
                               .group_banks = target_.group_banks,
                               .separate_laps = true},
                     .kernel_h = init[kKernelH],
                     .kernel_w = init[kKernelW],
                     .stride_h = init[kStrideH],
                     .stride_w = init[kStrideW],
                     .rows = rows,
                     .length = extent[kLength],
                     .words = extent[kChannelGroup],
                     .channels = lanes - AtMost(extent, kChannelOffset, lanes),
                     .first_row = in[kPadTop],
                     .last_row = 0,
                     .first_column = in[kPadLeft],
                     .last_column = 0};
    // The far pads name the last real index inside the last kernel position.
    window.last_row = window.height() - std::max(1, window.kernel_h - in[kPadBottom]);
    window.last_column = window.width() - std::max(1, window.kernel_w - in[kPadRight]);
    const int banks = window.input.first_bank % target_.group_banks +
                      CeilDiv(window.input.first_slot + window.height(), window.stride_h);
    if (banks > kMaxLaps * target_.group_banks) {
      throw Error("its {} input rows go round the banks more than {} times", window.height(),
                  kMaxLaps);
    }
    return window;
  }

  [[nodiscard]] Rows OutputRows(const Instruction& in, const Instruction& steps) const {
    Rows rows = {.first_bank = FeatureBank(in, kBankIdOut),
                 .lap_words = {in[kBankAddrOut]},
                 .pixel_step = steps[kJumpWrite],
                 .row_step = steps[kJumpWriteEndl],
                 .group_banks = target_.group_banks};
    if (steps.is_init()) {
      rows.rows_per_bank = steps[kStrideOut];
      rows.first_slot = steps[kStrideOffsetOut];
    }
    return rows;
  }

  [[nodiscard]] Conv ResolveConv(const Instruction& init, const Instruction& in) const {
    AtMost(init, kStrideH, kMaxConvStride);
    AtMost(init, kStrideW, kMaxConvStride);
    return {
        .window = InputWindow(init, in, in, AtMost(init, kValidPixelParallel, target_.group_banks)),
        .output = OutputRows(in, init),
        .weights_word = in[kBankAddrWeights],
        .bias_word = in[kBankAddrBias],
        .stage = Stage(init, target_.conv_leaky_relu)};
  }

  [[nodiscard]] Alu ResolveAlu(const Instruction& init, const Instruction& in) const {
    Alu alu = {
        .window = InputWindow(init, in, init, AtMost(in, kValidPixelParallel, target_.alu_rows)),
        .output = OutputRows(in, init),
        .mode = static_cast<AluMode>(
            AtMost(init, kExecMode, static_cast<int>(AluMode::kDepthwiseWide))),
        .kernel_depth = in[kKernelD],
        .weights_word = in[kBankAddrWeights],
        .weights_step = init[kJumpReadWeights],
        .bias_word = in[kBankAddrBias],
        .stage = Stage(init, target_.alu_leaky_relu),
        .multiplier = static_cast<int8_t>(init[kMultiFactor]),
        .pool_shift = kPoolShift.Decode(init[kShiftCut]),
        .positive_shift = kPreluShift.Decode(init[kShiftPreluP]),
        .negative_shift = kPreluShift.Decode(init[kShiftPreluN])};
    if (!alu.is_depthwise()) AtMost(in, kKernelD, 1);
    if (alu.mode == AluMode::kPrelu || alu.mode == AluMode::kLeakyRelu ||
        alu.mode == AluMode::kHardSigmoid) {
      for (const Field field : {kKernelH, kKernelW, kStrideH, kStrideW}) AtMost(init, field, 1);
    }
    if (alu.mode == AluMode::kMaxReduce) {  // Nothing is padding.
      Window& window = alu.window;
      window.first_row = window.first_column = 0;
      window.last_row = window.height() - 1;
      window.last_column = window.width() - 1;
      window.channels = window.words * target_.lanes;
    }
    return alu;
  }

  [[nodiscard]] Elew ResolveElew(const std::vector<const Instruction*>& inits,
                                 const Instruction& in) const {
    Elew elew = {.operands = {},
                 .output = OutputRows(in, in),
                 .rows = AtMost(in, kValidPixelParallel, target_.alu_rows),
                 .length = in[kLength],
                 .words = in[kChannelGroup],
                 .multiply = AtMost(in, kElewType, 1) == 1,
                 .shift = kElewShift.Decode(in[kShiftWrite]),
                 .activation = static_cast<Activation>(in[kActType])};
    if (std::cmp_not_equal(inits.size(), in[kNum])) {
      throw Error("it has {} operands but {} ELEWINITs", in[kNum], inits.size());
    }
    if (elew.multiply && inits.size() != 2) throw Error("a multiplication takes two operands");
    for (const Instruction* pointer : inits) {
      const Instruction& init = *pointer;
      const int bank_step = AtMost(init, kJumpBank, target_.group_banks / elew.rows);
      elew.operands.push_back({.input = {.first_bank = FeatureBank(init, kBankIdIn),
                                         .lap_words = {init[kBankAddrIn]},
                                         .pixel_step = init[kJumpRead],
                                         .row_step = init[kJumpReadEndl],
                                         .bank_step = init[kSharePp] != 0 ? 0 : bank_step,
                                         .group_banks = target_.group_banks},
                               .shift_read = init[kShiftRead]});
    }
    return elew;
  }

  const Target& target_;
  const Instruction* conv_init_ = nullptr;
  const Instruction* alu_init_ = nullptr;
  std::vector<const Instruction*> elew_inits_;
};

}  // namespace

ByteRange Load::RealBytes(int pixel) const {
  ByteRange range = {std::max(0, zeroed_lead_bytes - pixel * ddr_step), channels};
  const int into_tail = pixel - (length - zeroed_tail_pixels);
  if (into_tail >= 0) range.end = std::min(channels, first_tail_bytes - into_tail * ddr_step);
  range.begin = std::min(range.begin, range.end);
  return range;
}

BankAddress Rows::At(int row, int pixel) const {
  const int slot = row + first_slot;
  const int position = first_bank % group_banks + slot / rows_per_bank * bank_step;
  const int lap = position / group_banks;
  const int lap_word =
      separate_laps ? lap_words[lap] : lap_words[0] + lap * rows_per_bank * row_step;
  return {first_bank - first_bank % group_banks + position % group_banks,
          lap_word + slot % rows_per_bank * row_step + pixel * pixel_step};
}

int Alu::tap_words() const {
  if (!is_depthwise() && mode != AluMode::kPrelu) return 0;
  return window.words * kernel_depth * (mode == AluMode::kDepthwiseWide ? 2 : 1);
}

std::vector<Operation> Resolve(const Program& program, const Target& target) {
  std::vector<Operation> operations;
  operations.reserve(program.size());
  Resolver resolver(target);
  try {
    for (const Instruction& instruction : program) operations.push_back(resolver.Next(instruction));
  } catch (const Error& error) {
    throw Error("{}: {}", Where(program, operations.size()), error.what());
  }
  return operations;
}

}  // namespace dpuforge::dpu
