#include "dpu/unseen.h"

#include <utility>

#include "dpu/operation.h"

namespace dpuforge::dpu {
namespace {

using enum Form;

constexpr int kConstantRegion = 0;
constexpr int kSeenRegions = 4;
constexpr int kSeenChannels = 1280;
constexpr int kSeenKernel = 11;

class Finder {
 public:
  explicit Finder(const Target& target) : target_(target) {}

  Unseen unseen;

  void Next(const Instruction& in, const Operation& operation) {
    constexpr unsigned kBoth = EngineBit(Engine::kConv) | EngineBit(Engine::kMisc);
    const bool loads = in.opcode() == Opcode::kLoad;
    unseen.by_instruction.emplace_back();
    Never(loads && in[Field::kBroadcast] != 0, "LOAD with broadcast");
    Never(in.opcode() == Opcode::kSave && in[Field::kHpId] > 1, "SAVE on port 2 or 3");
    Uses(loads && (in.signals() & kBoth) == kBoth, kLoadTwoSignals);
    std::visit(*this, operation);
    unseen.forms |= unseen.by_instruction.back();
  }

  void operator()(std::monostate /*init*/) {}

  void operator()(const Load& load) {
    const int bank = load.start.bank;
    const int words = target_.Words(load.channels);
    Never(load.length > 1 && load.bank_step != words, "LOAD that spreads pixels out");
    Never(load.region >= kSeenRegions, "regions 4 to 7");
    const bool weights = bank >= target_.first_weight_bank() && bank < target_.alu_weight_bank();
    Never(weights && load.region == kConstantRegion && load.ddr_step > load.channels,
          "LOAD into a CONV weight bank that skips bytes");
    Uses(weights && load.region != kConstantRegion, kComputedWeights);
    Never(bank == target_.bias_bank() && load.start.word + load.length * words > kBankWords,
          "LOAD of biases over the end of their bank");
    Uses(load.channels > kSeenChannels, kWideLoad);
    Uses(InThirdGroup(bank), kThirdGroup);
  }

  void operator()(const Save& save) {
    Never(save.mode == Save::Mode::kFill, "SAVE of a constant");
    Never(save.region >= kSeenRegions, "regions 4 to 7");
    Uses(save.bank_step > target_.Words(save.channels), kSaveGaps);
    Uses(save.mode == Save::Mode::kArgmax, kArgmax);
    Uses(save.mode == Save::Mode::kMax, kChannelMax);
  }

  void operator()(const Conv& conv) {
    const Window& w = conv.window;
    Never(w.input.pixel_step != w.words, "CONV on a slice of the channels");
    Never(conv.output.rows_per_bank > 3, "CONV with stride_out above 3");
    Never(Laps(w.input, w.height()) > kSafeConvLaps, "CONV with a fourth lap");
    Never(Laps(conv.output, w.rows) > 1, "CONV output that goes round its group");
    Never((w.rows == 1 && w.first_row > 0 && w.last_row < w.height() - 1) ||
              (w.length == 1 && w.first_column > 0 && w.last_column < w.width() - 1),
          "CONV of one row or pixel that is padded on both sides");
    Uses(w.stride_h > w.kernel_h || w.stride_w > w.kernel_w, kStrideOverKernel);
    Uses(PositionOf(w.input) == 1, kConvPosition1);
    Uses(w.stride_h > 4 || w.stride_w > 3, kConvLongStride);
    Uses(std::max(w.kernel_h, w.kernel_w) > kSeenKernel, kConvLargeKernel);
    Uses(conv.stage.activation == Activation::kRelu6, kConvRelu6);
    Uses(InThirdGroup(conv.output.first_bank), kThirdGroup);
  }

  void operator()(const Alu& alu) {
    const Window& window = alu.window;
    const bool depthwise = alu.mode == AluMode::kDepthwise;
    const bool maximum = alu.mode == AluMode::kMaxPool;
    Never(alu.kernel_depth > 1, "ALU with kernel_d");
    Never(alu.output.rows_per_bank > (depthwise ? 2 : 1), "ALU with stride_out");
    Never(alu.output.first_slot != 0, "ALU with stride_offset_out");
    Never(Laps(alu.output, window.rows) > 1, "ALU output that goes round its group");
    Never(alu.output.first_bank % 2 != 0 && target_.alu_rows > 1, "ALU output at an odd bank");
    Never(alu.tap_words() > 0 && alu.weights_step != window.words, "ALU weights with gaps");
    Never(!alu.is_depthwise() && alu.mode != AluMode::kHardSigmoid &&
              window.channels != window.words * target_.lanes,
          "pool with channel_offset");
    Never(alu.mode == AluMode::kMaxReduce || alu.mode == AluMode::kDepthwiseWide,
          "ALU modes 5 and 8");
    Uses(alu.mode == AluMode::kPrelu || alu.mode == AluMode::kLeakyRelu, kPrelu);
    Uses(alu.stage.activation == Activation::kRelu6, kDepthwiseRelu6);
    Uses(alu.stage.activation == Activation::kLeakyRelu, kDepthwiseLeaky);
    Uses(alu.mode == AluMode::kDepthwiseNoBias && alu.stage.activation != Activation::kNone,
         kScaleRelu);
    const int side = window.kernel_h == window.kernel_w ? window.kernel_h : 0;
    Uses(maximum && alu.pool_shift > 0, kMaxPoolShift);
    Uses(maximum && window.kernel_w == 1, kMaxPoolColumn);
    Uses(maximum && window.kernel_w > 1 && side == 0, kMaxPoolOblong);
    Uses(depthwise && (side % 2 == 0 || side > 7 || window.stride_w > 2), kDepthwiseOdd);
    Uses(alu.mode == AluMode::kAveragePool && window.length > 1 &&
             (side < 2 || side > 3 || window.stride_w != 2),
         kAverageSliding);
    Uses(InThirdGroup(alu.output.first_bank), kThirdGroup);
  }

  void operator()(const Elew& elew) {
    Never(elew.operands.size() > 2, "ELEW with more than two operands");
    Never(Laps(elew.output, elew.rows) > 1, "ELEW rows that go round their group");
    for (const Elew::Operand& operand : elew.operands) {
      const Rows& input = operand.input;
      Never(input.bank_step == 0 || input.pixel_step == 0, "ELEW that broadcasts");
      Never(input.bank_step > 2, "ELEW with jump_bank above 2");
      Never(Laps(input, elew.rows) > 1, "ELEW rows that go round their group");
      Uses(elew.operands.size() > 1 && input.bank_step == 2, kSumBankStep);
      Uses(PositionOf(input) != PositionOf(elew.operands[0].input), kSumPositions);
    }
    Uses(elew.multiply && elew.activation != Activation::kNone, kMultiplyRelu);
    Uses(InThirdGroup(elew.output.first_bank), kThirdGroup);
  }

 private:
  static int PositionOf(const Rows& rows) { return rows.first_bank % rows.group_banks; }
  static int Laps(const Rows& rows, int count) {
    const int last =
        PositionOf(rows) + (rows.first_slot + count - 1) / rows.rows_per_bank * rows.bank_step;
    return last / rows.group_banks + 1;
  }
  [[nodiscard]] bool InThirdGroup(int bank) const {
    return bank >= 2 * target_.group_banks && bank < target_.feature_banks();
  }

  void Never(bool used, const char* name) {
    if (used) unseen.addressing.emplace(name);
  }
  void Uses(bool used, Form form) {
    if (used) unseen.by_instruction.back().set(IndexOf(form));
  }

  const Target& target_;
};

}  // namespace

Unseen FindUnseen(const Program& program, const Target& target) {
  const std::vector<Operation> operations = Resolve(program, target);
  Finder finder(target);
  for (size_t i = 0; i < program.size(); ++i) finder.Next(program[i], operations[i]);
  return std::move(finder.unseen);
}

}  // namespace dpuforge::dpu
