#include "dpu/unseen.h"

#include "dpu/operation.h"

namespace dpuforge::dpu {
namespace {

constexpr int kSeenRegions = 4;

class Finder {
 public:
  explicit Finder(const Target& target) : target_(target) {}

  Unseen unseen;

  void Fields(const Instruction& in) {
    Form(in.opcode() == Opcode::kLoad && in[Field::kBroadcast] != 0, "LOAD with broadcast");
    Form(in.opcode() == Opcode::kSave && in[Field::kHpId] > 1, "SAVE on port 2 or 3");
  }

  void operator()(std::monostate /*init*/) {}

  void operator()(const Load& load) {
    Form(load.length > 1 && load.bank_step != target_.Words(load.channels),
         "LOAD that spreads pixels out");
    Form(load.region >= kSeenRegions, "regions 4 to 7");
  }

  void operator()(const Save& save) {
    Form(save.mode == Save::Mode::kFill, "SAVE of a constant");
    Form(save.region >= kSeenRegions, "regions 4 to 7");
    Mode(save.mode == Save::Mode::kArgmax, "argmax");
    Mode(save.mode == Save::Mode::kMax, "maximum over channels");
  }

  void operator()(const Conv& conv) {
    const Window& window = conv.window;
    Form(window.input.pixel_step != window.words, "CONV on a slice of the channels");
    Form(conv.output.rows_per_bank > 3, "CONV with stride_out above 3");
    Form(Laps(window.input, window.height()) > kSafeConvLaps, "CONV with a fourth lap");
    Form(Laps(conv.output, window.rows) > 1, "CONV output that goes round its group");
    Mode(window.stride_h > 4 || window.stride_w > 3, "convolution strides above 3");
    Mode(conv.stage.activation == Activation::kRelu6, "ReLU6");
  }

  void operator()(const Alu& alu) {
    const Window& window = alu.window;
    const bool depthwise = alu.mode == AluMode::kDepthwise;
    Form(alu.kernel_depth > 1, "ALU with kernel_d");
    Form(alu.output.rows_per_bank > (depthwise ? 2 : 1), "ALU with stride_out");
    Form(alu.output.first_slot != 0, "ALU with stride_offset_out");
    Form(Laps(alu.output, window.rows) > 1, "ALU output that goes round its group");
    Form(alu.output.first_bank % 2 != 0 && target_.alu_rows > 1, "ALU output at an odd bank");
    Form(alu.tap_words() > 0 && alu.weights_step != window.words, "ALU weights with gaps");
    Form(!alu.is_depthwise() && alu.mode != AluMode::kHardSigmoid &&
             window.channels != window.words * target_.lanes,
         "pool with channel_offset");
    Form(alu.mode == AluMode::kMaxReduce || alu.mode == AluMode::kDepthwiseWide,
         "ALU modes 5 and 8");
    Mode(alu.mode == AluMode::kPrelu || alu.mode == AluMode::kLeakyRelu, "PReLU");
    Mode(alu.stage.activation == Activation::kRelu6, "ReLU6");
    Mode(alu.stage.activation == Activation::kLeakyRelu, "depthwise leaky ReLU");
    Mode(alu.mode == AluMode::kDepthwiseNoBias && alu.stage.activation != Activation::kNone,
         "multiplication with ReLU");
    Mode(alu.mode == AluMode::kMaxPool && alu.pool_shift > 0, "max pool with a right shift");
    const int side = window.kernel_h == window.kernel_w ? window.kernel_h : 0;
    Mode(depthwise && (side % 2 == 0 || side > 7 || window.stride_w > 2),
         "other depthwise windows than 1x1 to 7x7");
    Mode(alu.mode == AluMode::kAveragePool && window.length > 1 &&
             (side < 2 || side > 3 || window.stride_w != 2),
         "other sliding averages than 2x2 and 3x3 with stride 2");
  }

  void operator()(const Elew& elew) {
    Form(elew.operands.size() > 2, "ELEW with more than two operands");
    Form(Laps(elew.output, elew.rows) > 1, "ELEW rows that go round their group");
    for (const Elew::Operand& operand : elew.operands) {
      Form(operand.input.bank_step == 0 || operand.input.pixel_step == 0, "ELEW that broadcasts");
      Form(operand.input.bank_step > 2, "ELEW with jump_bank above 2");
      Form(Laps(operand.input, elew.rows) > 1, "ELEW rows that go round their group");
    }
    Mode(elew.multiply && elew.activation != Activation::kNone, "multiplication with ReLU");
  }

 private:
  static int Laps(const Rows& rows, int count) {
    const int last = rows.first_bank % rows.group_banks +
                     (rows.first_slot + count - 1) / rows.rows_per_bank * rows.bank_step;
    return last / rows.group_banks + 1;
  }

  void Form(bool used, const char* name) {
    if (used) unseen.addressing.emplace(name);
  }
  void Mode(bool used, const char* name) {
    if (used) unseen.modes.emplace(name);
  }

  const Target& target_;
};

}  // namespace

Unseen FindUnseen(const Program& program, const Target& target) {
  Finder finder(target);
  for (const Instruction& instruction : program) finder.Fields(instruction);
  for (const Operation& operation : Resolve(program, target)) std::visit(finder, operation);
  return std::move(finder.unseen);
}

}  // namespace dpuforge::dpu
